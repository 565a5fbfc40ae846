#!/usr/bin/env bash
# Builds the self-contained wheel into dist/. Usage: python/wheel.sh [install] [check] [check-git]
#
#   install     installs it into .venv
#   check       runs the examples on it, in a new environment outside the checkout, with no compiler
#   check-git   does the same with what `pip install` builds from this repository's last commit
set -euo pipefail
cd "$(dirname "$0")/.."
repo=$PWD
venv=${LONGLOG_VENV:-$repo/.venv}

scripts/setup.sh build
. scripts/env.sh

rm -f dist/longlog-*.whl
# A wheel that stays on this machine needs no older glibc, and shares its build with the binary.
if [ "${1:-}" != install ] && [ "$(uname -sm)" = "Linux x86_64" ] && command -v micromamba >/dev/null; then
    python/manylinux.sh x86_64
else
    "$venv/bin/maturin" build --release --locked --auditwheel check --interpreter "$venv/bin/python" --out dist
fi
wheel=$(echo "$repo"/dist/longlog-*.whl)

install() {
    "$venv/bin/pip" install -q --force-reinstall --no-deps "$wheel"
}

# Arguments: the PATH to install with, and what to install.
try() (
    outside=$(mktemp -d)
    trap 'rm -rf "$outside"' EXIT
    cd "$outside"
    python3 -m venv env
    cp "$repo"/python/examples/*.py .
    PATH=$1 env/bin/pip install -q --no-compile "longlog[adk,claude-agent,langgraph,openai-agents] @ $2"
    if ldd env/lib/*/site-packages/longlog/_native*.so 2>/dev/null | grep -e rocksdb -e 'not found'; then
        echo "The extension needs a library that it does not carry." >&2
        exit 1
    fi
    env -i env/bin/longlog --version
    for example in *.py; do
        env -i env/bin/python "$example"
    done
)

check() { try /nowhere "file://$wheel"; }
check-git() { try "$PATH" "git+file://localhost$repo@$(git rev-parse HEAD)"; }

for step in "$@"; do
    "$step"
done
