# Source this file to make cargo link the one RocksDB that scripts/setup.sh keeps,
# so that no profile compiles it again.

export LONGLOG_CACHE="${LONGLOG_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/longlog}"

if [ -e "$LONGLOG_CACHE/rocksdb-11.8.1/lib/librocksdb.a" ]; then
    export ROCKSDB_LIB_DIR="$LONGLOG_CACHE/rocksdb-11.8.1/lib"
    export RUSTFLAGS="-C link-arg=-Wl,-rpath,$ROCKSDB_LIB_DIR"
    export RUSTDOCFLAGS="$RUSTFLAGS"
elif [ -e "$LONGLOG_CACHE/rocksdb-11.8.1-bundled/librocksdb.a" ]; then
    export ROCKSDB_LIB_DIR="$LONGLOG_CACHE/rocksdb-11.8.1-bundled"
    export ROCKSDB_STATIC=1
fi
