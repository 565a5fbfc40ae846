# Each target installs what it lacks, and all of them link one copy of RocksDB.

SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
# Read when a recipe runs, which is after its set-up.
ENV := . scripts/env.sh &&
FUZZ_SECONDS ?= 60
POWER_CUTS ?= 100000

.PHONY: demo build test lint test-rust test-python test-typescript frameworks compat fuzz power-cuts wheel bench

demo:
	@scripts/setup.sh build
	@$(ENV) cargo run --locked --no-default-features --example agent

# Leaves target/release/longlog, and the Python package installed in .venv.
build:
	scripts/setup.sh build python
	python/wheel.sh install
	@# With both packages named, each dependency has the features that the wheel gave it.
	$(ENV) cargo build --release --locked --package longlog --package longlog-python --bin longlog

# Leaves a self-contained wheel in dist/, and runs the examples on it outside the checkout.
wheel:
	scripts/setup.sh python
	python/wheel.sh check

test: lint test-rust test-python test-typescript

lint:
	scripts/setup.sh build python
	cargo fmt --all --check
	$(ENV) cargo clippy --workspace --all-targets --locked -- -D warnings
	$(ENV) for feature in "" client server "postgres import mcp" model cli; do \
		cargo clippy --locked --no-default-features --features "$$feature" -- -D warnings; \
	done
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	scripts/notices.py --check

test-rust:
	scripts/setup.sh build postgres nginx curl
	$(ENV) cargo test --locked
	@# Only root can act as another user.
	$(ENV) [ "$$(id -u)" != 0 ] || cargo test --locked --test cli -- --ignored as_root
	@# The demo, as that has just built it.
	target/debug/examples/agent

test-python:
	scripts/setup.sh build postgres python chromium
	python/test.sh -n 2 --dist worksteal
	PYTHONPATH=python .venv/bin/python -m mypy.stubtest longlog._native

test-typescript:
	scripts/setup.sh build typescript
	@# As python/test.sh does, so that one build serves both.
	$(ENV) cargo build --workspace --exclude longlog-fuzz --lib --bins --examples --locked
	cd typescript && npm run lint && npm test

frameworks:
	scripts/setup.sh build python chromium
	python/frameworks.sh

# Checks this tree against the latest release, which it builds from git. A break of an API passes
# only if CHANGELOG.md names it.
compat:
	scripts/setup.sh build postgres python
	scripts/compat.sh

fuzz:
	scripts/setup.sh build fuzz
	$(ENV) fuzz/run $(FUZZ_SECONDS)

power-cuts:
	scripts/setup.sh build
	$(ENV) POWER_CUTS=$(POWER_CUTS) cargo test --release --locked --test durability -- \
		--ignored --nocapture many_power_cuts

bench:
	scripts/setup.sh build
	$(ENV) cargo bench --bench compare -- $(PARTS)
