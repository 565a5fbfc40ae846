#!/usr/bin/env bash
# Builds a wheel for manylinux_2_28 into dist/, on x86-64 Linux, and checks it.
# Usage: python/manylinux.sh x86_64|aarch64 [binary], where `binary` also packs the program.
#
# conda-forge has compilers whose system root is that of glibc 2.28, so no container is needed.
set -euo pipefail
cd "$(dirname "$0")/.."
arch=${1:?usage: python/manylinux.sh x86_64|aarch64}
platform=linux-${arch/x86_64/64} target=$arch-unknown-linux-gnu
venv=${LONGLOG_VENV:-$PWD/.venv}

scripts/setup.sh build
. scripts/env.sh
tools=$(dirname "$ROCKSDB_LIB_DIR")/manylinux-$arch
gcc=$tools/bin/$arch-conda-linux-gnu sysroot=$tools/$arch-conda-linux-gnu/sysroot

conda() { [ -d "$1/conda-meta" ] || micromamba create -q -y --override-channels -c conda-forge -p "$@"; }

packages=("gxx_impl_$platform=15" "sysroot_$platform=2.28")
[ "$arch" = x86_64 ] || packages+=(rust=1.94.0 "rust-std-$target=1.94.0")
conda "$tools" "${packages[@]}"
[ ! -e "$tools/bin/cargo" ] || export PATH=$tools/bin:$PATH
name=${target//-/_}
export "CC_$name=$gcc-gcc" "CXX_$name=$gcc-g++" "AR_$name=$gcc-ar" "CARGO_TARGET_${name^^}_LINKER=$gcc-gcc" \
    "BINDGEN_EXTRA_CLANG_ARGS_$name=--sysroot=$sysroot"

# conda-forge's RocksDB serves x86-64. Any other is compiled once, and takes libstdc++ into its archive.
if [ "$arch" != x86_64 ]; then
    export ROCKSDB_LIB_DIR=$ROCKSDB_LIB_DIR-$arch
    if [ ! -e "$ROCKSDB_LIB_DIR/librocksdb.a" ]; then
        echo "Compiling RocksDB for $arch, once." >&2
        work=$ROCKSDB_LIB_DIR/work
        env -u ROCKSDB_LIB_DIR cargo build --release --locked --target "$target" --package librocksdb-sys --target-dir "$work"
        cp "$work/$target"/release/build/librocksdb-sys-*/out/librocksdb.a "$work"
        cp "$("$gcc-g++" -print-file-name=libstdc++.a)" "$work/libcxx.a"
        (cd "$work" && printf '%s\n' 'open librocksdb.a' 'addlib libcxx.a' save end | "$gcc-ar" -M)
        mv "$work/librocksdb.a" "$ROCKSDB_LIB_DIR"
        rm -rf "$work"
    fi
fi

rm -f dist/longlog-*"$arch".whl
"$venv/bin/maturin" build --release --locked --target "$target" --compatibility manylinux_2_28 \
    --auditwheel check --out dist
wheel=$(echo dist/longlog-*"manylinux_2_28_$arch".whl)
"$venv/bin/auditwheel" show "$wheel" | tr '\n' ' ' | grep -oE "platform tag: +\"manylinux_2_(17|2[0-8])_$arch\""

# An example runs on glibc 2.28 itself, and on another processor under qemu.
conda "$tools/python" --platform "$platform" python=3.11
unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT
python3 -m zipfile -e "$wheel" "$unpacked"
if [ "$arch" = x86_64 ]; then
    run=("$sysroot/lib64/ld-linux-x86-64.so.2" --library-path "$sysroot/lib64")
else
    scripts/setup.sh qemu
    run=("qemu-$arch" -L "$sysroot" -E "LD_LIBRARY_PATH=$sysroot/lib64")
fi
PYTHONPATH=$unpacked "${run[@]}" "$tools/python/bin/python3.11" python/examples/native.py

if [ "${2:-}" = binary ]; then
    cargo build --release --locked --target "$target" --package longlog --package longlog-python --bin longlog
    built=${CARGO_TARGET_DIR:-target}/$target/release
    "${run[@]}" "$built/longlog" --version
    tar -czf "dist/longlog-linux-$arch.tar.gz" LICENSE THIRD-PARTY-NOTICES.txt -C "$built" longlog
fi
