#!/usr/bin/env bash
# Runs pytest, with these arguments, on a debug build of the extension and of the server.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/env.sh

cargo build --workspace --locked
install target/debug/lib_native.so python/longlog/_native.abi3.so

# A shared RocksDB needs its own libstdc++, which must load before any module brings the system's.
if [ -e "${ROCKSDB_LIB_DIR:-}/libstdc++.so.6" ]; then
    export LD_PRELOAD="$ROCKSDB_LIB_DIR/libstdc++.so.6"
fi
PYTHONPATH=$PWD/python exec "${LONGLOG_VENV:-.venv}/bin/pytest" "$@"
