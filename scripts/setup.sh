#!/usr/bin/env bash
# Installs what a build or a test run lacks. Usage: scripts/setup.sh PART...
#
#   build      a C++ compiler, libclang, and one copy of RocksDB for every profile
#   bundled    the RocksDB that the rocksdb crate bundles, as a static archive
#   python     .venv, with the tools that build and test the Python package
#   postgres   a PostgreSQL server
#   fuzz       cargo-fuzz
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/env.sh

has() { command -v "$1" >/dev/null; }

apt_install() {
    if ! has apt-get; then
        echo "Install the equivalents of these Debian packages, then run this again: $*" >&2
        exit 1
    fi
    local sudo=()
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

compilers() {
    has c++ || apt_install g++
    [ "$(uname)" = Darwin ] || compgen -G '/usr/lib*/llvm*/lib*/libclang.so*' >/dev/null ||
        compgen -G '/usr/lib*/libclang.so*' >/dev/null || apt_install libclang-dev
}

build() {
    compilers
    [ -z "${ROCKSDB_LIB_DIR:-}" ] || return 0
    # conda-forge has the very version that the crate bundles, and it installs in seconds.
    has micromamba &&
        micromamba create -q -y -p "$LONGLOG_CACHE/rocksdb-11.8.1" --override-channels -c conda-forge rocksdb=11.8.1 ||
        bundled
}

bundled() {
    local dir="$LONGLOG_CACHE/rocksdb-11.8.1-bundled"
    [ ! -e "$dir/librocksdb.a" ] || return 0
    compilers
    echo "Compiling RocksDB, once. It takes about 12 minutes on two cores." >&2
    env -u ROCKSDB_LIB_DIR -u RUSTFLAGS cargo build --release --package librocksdb-sys --target-dir "$dir/build"
    mv "$dir"/build/release/build/librocksdb-sys-*/out/librocksdb.a "$dir"
    rm -r "$dir/build"
}

python() {
    cmp -s python/requirements-dev.txt .venv/requirements-dev.txt && return 0
    python3 -m venv .venv || { apt_install python3-venv && python3 -m venv .venv; }
    .venv/bin/pip install -q -r python/requirements-dev.txt
    cp python/requirements-dev.txt .venv
}

postgres() {
    has initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || apt_install postgresql
}

fuzz() {
    has cargo-fuzz || env -u RUSTFLAGS cargo install --locked --debug cargo-fuzz@0.13.2
}

for part in "$@"; do
    "$part"
done
