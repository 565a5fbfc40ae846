# Each target installs what it lacks, and all of them link one copy of RocksDB.

SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
# Read when a recipe runs, which is after its set-up.
ENV := . scripts/env.sh &&
FUZZ_SECONDS ?= 60

.PHONY: demo build test lint test-rust test-python fuzz wheel bench

demo:
	@scripts/setup.sh build
	@$(ENV) cargo run --quiet --example agent

# Leaves target/release/longlog, and the Python package installed in .venv.
build:
	scripts/setup.sh build python
	$(ENV) cargo build --release --locked
	$(ENV) VIRTUAL_ENV=$(CURDIR)/.venv .venv/bin/maturin develop --release

test: lint test-rust test-python

lint:
	scripts/setup.sh build python
	cargo fmt --all --check
	$(ENV) cargo clippy --workspace --all-targets --locked -- -D warnings
	$(ENV) cargo clippy --no-default-features -- -D warnings
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

test-rust: demo
	scripts/setup.sh build postgres
	$(ENV) cargo test --locked

test-python:
	scripts/setup.sh build postgres python
	$(ENV) cargo build --locked
	$(ENV) VIRTUAL_ENV=$(CURDIR)/.venv .venv/bin/maturin develop
	.venv/bin/pytest

fuzz:
	scripts/setup.sh build fuzz
	$(ENV) fuzz/run $(FUZZ_SECONDS)

bench:
	scripts/setup.sh build
	$(ENV) cargo bench --bench compare -- $(PARTS)
