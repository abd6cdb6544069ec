# Each target sets up what it needs in .venv. Python and Rust are all that it assumes.

PYTHON ?= python3
BIN := .venv/bin
SOURCES := Cargo.toml Cargo.lock pyproject.toml $(shell find src -name '*.rs')
# Cargo schedules its own jobs, and would warn that it cannot reach those of make.
unexport MAKEFLAGS MFLAGS
export PYO3_PYTHON := $(CURDIR)/$(BIN)/python

.PHONY: demo test test-python test-rust lint docs bench cross

demo: .venv/built .venv/extra-demo
	$(BIN)/python examples/demo.py

test: test-python test-rust

test-python: .venv/built .venv/extra-test
	$(BIN)/pytest

test-rust:
	cargo test --locked --features ndarray

lint: .venv/built .venv/extra-lint
	cargo fmt --check
	cargo clippy --locked --all-targets --all-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps --features ndarray
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/stubtest --mypy-config-file pyproject.toml optics_rs._native

# The manual and the API reference, as site/index.html. A warning, such as a dead link, is an error.
docs: .venv/built .venv/extra-docs
	rm -rf site docs/api
	$(BIN)/sphinx-build --quiet --fail-on-warning docs site

# The quick subset. For more: make bench CELLS=all, or CELLS="low high".
# The two variables would hold NumPy, and so the peers, to a slower kernel.
bench: .venv/built .venv/extra-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benches/compare.py $(CELLS)

# Other platforms. On Debian: apt-get install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
# Emulation is slow, so the generated cases are a tenth as many.
ARM := aarch64-unknown-linux-gnu
CHECKED := x86_64-pc-windows-msvc aarch64-apple-darwin
cross: export OPTICS_RS_EFFORT ?= 0.1
cross:
	rustup target add $(ARM) $(CHECKED)
	env -u PYO3_PYTHON PYO3_NO_PYTHON=1 cargo check --locked --all-features $(CHECKED:%=--target %)
	cargo test --locked --features ndarray --tests \
		--config 'target."cfg(unix)".runner = "qemu-x86_64 -cpu Nehalem"'
	cargo test --locked --features ndarray --tests --target $(ARM) \
		--config 'target.$(ARM).linker = "aarch64-linux-gnu-gcc"' \
		--config 'target.$(ARM).runner = "qemu-aarch64 -L /usr/aarch64-linux-gnu"'

$(BIN)/maturin:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet maturin uv

.venv/built: $(SOURCES) | $(BIN)/maturin
	VIRTUAL_ENV=$(CURDIR)/.venv $(BIN)/maturin develop --release --locked
	touch $@

# hdbscan-rs has no wheel for this Python, and builds only with this.
.venv/extra-bench: export PYO3_USE_ABI3_FORWARD_COMPATIBILITY := 1

# uv installs PyTorch in a small part of the time that pip takes.
.venv/extra-%: pyproject.toml | .venv/built
	$(BIN)/uv pip install --quiet --python $(BIN)/python --requirements pyproject.toml --extra $*
	touch $@
