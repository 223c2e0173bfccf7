# `make` builds the tool with melior, `make test` installs what the tests need and runs them all.

PYTHON ?= $(shell scripts/find-python)
VENV := $(CURDIR)/.venv
# melior and mlir-sys build against LLVM 22, which scripts/find-llvm installs when it is missing.
WITH_LLVM = llvm=$$(scripts/find-llvm) && export MLIR_SYS_220_PREFIX=$$llvm TABLEGEN_220_PREFIX=$$llvm &&
WITH_VENV = export PATH="$(VENV)/bin:$$PATH" XLATOOL_PYTHON="$(VENV)/bin/python3" &&

.PHONY: build test lint dist

build:
	$(WITH_LLVM) cargo build --release --locked --features mlir

test: lint $(VENV)/jax-0.4.30 $(VENV)/jax-0.6.2 $(VENV)/jax-0.12.2
	# The manual's examples use jq.
	command -v jq >/dev/null || $$([ "$$(id -u)" = 0 ] || echo sudo) apt-get install -qq jq
	$(WITH_LLVM) $(WITH_VENV) cargo run --quiet --locked --features mlir -- setup pjrt-cpu mlir iree
	$(WITH_LLVM) $(WITH_VENV) cargo test --locked --no-fail-fast --features mlir
	# The build without melior differs only in how it calls the MLIR library.
	$(WITH_VENV) cargo test --locked --test stablehlo
	cargo build --locked --package xlatool-fuzz
	# The compiler has miscompiled a release build before, and no debug build would show that.
	$(MAKE) build
	$(WITH_VENV) XLATOOL="$(CURDIR)/target/release/xlatool" lit --succinct lit-tests

lint: $(VENV)/installed
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(WITH_LLVM) cargo clippy --locked --all-targets --features mlir -- -D warnings
	$(WITH_VENV) ruff check && ruff format --check && mypy

dist: $(VENV)/installed
	$(WITH_LLVM) $(WITH_VENV) scripts/dist

$(VENV)/installed: requirements-dev.txt
	python="$(PYTHON)" && [ -n "$$python" ] && "$$python" -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

# The releases of JAX that `capture` and `apply` are tested on, beside the one of requirements-dev.txt.
$(VENV)/jax-%: | $(VENV)/installed
	rm -rf $@.partial
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-deps --target $@.partial jax==$* jaxlib==$*
	mv $@.partial $@
