#!/usr/bin/env bash
# Runs pytest, with these arguments, on a debug build of the extension and of the server.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/env.sh

# With the examples, dependencies have the features that `cargo test` has already built them with.
cargo build --workspace --exclude longlog-fuzz --lib --bins --examples --locked
install target/debug/lib_native.so python/longlog/_native.abi3.so

PYTHONPATH=$PWD/python${PYTHONPATH:+:$PYTHONPATH} exec "${LONGLOG_VENV:-.venv}/bin/pytest" "$@"
