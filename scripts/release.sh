#!/usr/bin/env bash
# The latest release, built from git. Usage: scripts/release.sh commit | binary | baseline
#
#   commit     prints its commit
#   binary     builds its `longlog`, and prints where that is
#   baseline   the same for the benchmark's lane that runs it
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/env.sh

release=98766cd
root=$PWD/target/$release

commit() { echo "$release"; }

# These build beside today's code, so that the two share what compiled dependencies they can.
binary() {
    [ -e "$root/bin/longlog" ] || cargo install longlog --debug --locked --no-track \
        --git "file://$PWD" --rev "$release" --root "$root" --target-dir target
    echo "$root/bin/longlog"
}

baseline() {
    local example=$root/tree/examples/baseline
    if [ ! -d "$example" ]; then
        mkdir -p "$example"
        git archive "$release" | tar -x -C "$root/tree"
    fi
    cp -p benches/compare/{lane.rs,timing.rs,workload.rs,words.txt} "$example"
    cp -p benches/compare/baseline.rs "$example/main.rs"
    cargo build --release --locked --manifest-path "$root/tree/Cargo.toml" --example baseline \
        --target-dir target
    echo "$PWD/target/release/examples/baseline"
}

"${1:?name what to build}"
