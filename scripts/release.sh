#!/usr/bin/env bash
# The latest release, built from git. Usage: scripts/release.sh tree | binary
#
#   tree       unpacks its source, and prints where that is
#   binary     builds its `longlog`, and prints where that is
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/env.sh

release=455d9e2

tree() {
    local tree=$PWD/target/$release/source
    rm -rf "$tree"
    mkdir -p "$tree"
    git archive "$release" | tar -x -C "$tree"
    # Under today's version, cargo would take what one of the two has built for the other's.
    sed -i.orig 's/^version = "\(.*\)"$/version = "\1+released"/' "$tree/Cargo.toml"
    echo "$tree"
}

# It builds beside today's code, so that the two share what compiled dependencies they can.
binary() {
    local root=$PWD/target/$release
    [ -e "$root/bin/longlog" ] || cargo install longlog --debug --locked --no-track \
        --git "file://$PWD" --rev "$release" --root "$root" --target-dir target
    echo "$root/bin/longlog"
}

"${1:?name what to build}"
