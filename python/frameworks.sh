#!/usr/bin/env bash
# Runs the adapters' tests on the oldest and the newest release of each framework that
# pyproject.toml allows, and under `langgraph dev`, whose packages do not fit beside ADK's.
set -euo pipefail
cd "$(dirname "$0")/.."
others=target/frameworks
rm -rf $others

# Each release lies in front of the one in .venv.
try() {
    local folder=$PWD/$others/$1
    .venv/bin/pip install -q --no-deps --target "$folder" "$1"
    echo "With $(basename "$folder"/*.dist-info .dist-info):"
    PYTHONPATH=$folder python/test.sh -q -n 2 -k "($2) and not postgres and not befalls"
}

both() {
    local allowed=$(grep -o "\"$1>=[^\"]*" pyproject.toml | tr -d '"') oldest
    oldest=${allowed%,*}
    try "${oldest/>=/==}" "$2"
    try "$allowed" "$2"
}

both google-adk "adk or test_long_horizon or test_resume or test_service or test_memory"
both openai-agents "test_openai or OpenAiAgents or Whole or Streamed"
both langchain "test_langgraph_horizon or LangChain"

python3 -m venv $others/dev
$others/dev/bin/pip install -q langchain 'langgraph-cli[inmem]' pytest
LANGGRAPH=$PWD/$others/dev/bin/langgraph python/test.sh -q python/tests/test_langgraph_dev.py
