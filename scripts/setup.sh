#!/usr/bin/env bash
# Installs what a build or a test run lacks. Usage: scripts/setup.sh PART...
#
#   build      a C++ compiler, libclang, and one static RocksDB for every profile and the wheel
#   python     .venv, with the tools that build and test the Python package
#   typescript typescript/node_modules, with the tools that build and test the npm package
#   postgres   a PostgreSQL server, PgBouncer and openssl
#   nginx      the proxy that the server is tested behind
#   curl       curl and jq, which the server is called with, and lsof, by which it knows a user on macOS
#   chromium   the browser that the inspector is tested in
#   qemu       qemu-user, which runs the wheel for aarch64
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
    echo "Installing $*." >&2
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
    [ ! -e "$ROCKSDB_LIB_DIR/librocksdb.a" ] || return 0
    echo "Installing RocksDB into $ROCKSDB_LIB_DIR, once." >&2
    local work="$ROCKSDB_LIB_DIR/work"
    rm -rf "$work"
    mkdir -p "$work"
    rocksdb_from_conda "$work" || rocksdb_from_source "$work"
    mv "$work/librocksdb.a" "$ROCKSDB_LIB_DIR"
    rm -rf "$work"
}

# conda-forge has the very version that the crate bundles, and it installs in seconds. Its archive
# needs zlib, a newer libstdc++ than most systems have, and one function of Snappy's: all go into it.
rocksdb_from_conda() {
    has micromamba && [ "$(uname -sm)" = "Linux x86_64" ] &&
        micromamba create -q -y -p "$1/env" --override-channels -c conda-forge \
            rocksdb=11.8.1 zlib libstdcxx-devel_linux-64 &&
        c++ -fPIC -c scripts/snappy_overload.cc -o "$1/overload.o" &&
        (
            cd "$1" && cp env/lib/{librocksdb,libz}.a . && cp env/lib/gcc/*/*/libstdc++.a libcxx.a &&
                printf '%s\n' 'open librocksdb.a' 'addlib libz.a' 'addlib libcxx.a' 'addmod overload.o' save end | ar -M
        )
}

rocksdb_from_source() {
    echo "Compiling RocksDB, once. It takes 12 to 20 minutes on two cores." >&2
    env -u ROCKSDB_LIB_DIR cargo build --release --locked --package librocksdb-sys --target-dir "$1"
    mv "$1"/release/build/librocksdb-sys-*/out/librocksdb.a "$1"
}

python() {
    cmp -s python/requirements-dev.txt .venv/requirements-dev.txt && return 0
    echo "Installing the Python tools into .venv." >&2
    python3 -m venv .venv || { apt_install python3-venv && python3 -m venv .venv; }
    .venv/bin/pip install -q -r python/requirements-dev.txt
    cp python/requirements-dev.txt .venv
}

qemu() {
    has qemu-aarch64 || apt_install qemu-user
}

typescript() {
    cmp -s typescript/package-lock.json typescript/node_modules/.installed && return 0
    has npm || apt_install nodejs npm
    echo "Installing the TypeScript tools into typescript/node_modules." >&2
    (cd typescript && npm ci --ignore-scripts --no-audit --no-fund --loglevel error)
    cp typescript/package-lock.json typescript/node_modules/.installed
}

postgres() {
    has initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || apt_install postgresql
    has pgbouncer || [ -x /usr/sbin/pgbouncer ] || apt_install pgbouncer
    has openssl || apt_install openssl
}

nginx() {
    type -P nginx >/dev/null || [ -x /usr/sbin/nginx ] || apt_install nginx
}

curl() {
    type -P curl >/dev/null || apt_install curl
    has lsof || apt_install lsof
    has jq || apt_install jq
}

chromium() {
    type -P chromium >/dev/null || apt_install chromium
}

fuzz() {
    has cargo-fuzz || cargo install --locked --debug cargo-fuzz@0.13.2
}

for part in "$@"; do
    "$part"
done
