#!/usr/bin/env bash
# Checks this tree against the latest release. Usage: scripts/compat.sh [PART...]
#
#   stores   the release's stores open whole, and its client works with today's server
#   rust     the Rust API breaks nothing
#   python   the Python API breaks nothing
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/env.sh

release=$(scripts/release.sh commit)

stores() {
    LONGLOG_RELEASED_BIN=$(scripts/release.sh binary)
    export LONGLOG_RELEASED_BIN
    cargo build --locked
    .venv/bin/pytest -q --noconftest tests/compat
}

rust() {
    scripts/setup.sh semver
    cargo semver-checks --package longlog --default-features --baseline-rev "$release" \
        --release-type minor
}

python() {
    .venv/bin/griffe check longlog --search python --against "$release"
}

[ $# -gt 0 ] || set -- stores python rust
for part in "$@"; do
    "$part"
done
