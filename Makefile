# `make` builds the tool with melior, `make test` installs what the tests need and runs them all.

PYTHON ?= $(shell scripts/find-python)
VENV := $(CURDIR)/.venv
# melior and mlir-sys build against LLVM 22, which scripts/find-llvm installs when it is missing.
WITH_LLVM = llvm=$$(scripts/find-llvm) && export MLIR_SYS_220_PREFIX=$$llvm TABLEGEN_220_PREFIX=$$llvm &&
WITH_VENV = export PATH="$(VENV)/bin:$$PATH" XLATOOL_PYTHON="$(VENV)/bin/python3" &&

RELEASE := $(CURDIR)/target/release/xlatool
RELEASES_OF_JAX := $(VENV)/jax-0.4.30 $(VENV)/jax-0.6.2 $(VENV)/jax-0.12.2

.PHONY: build test lint lint-rust lint-python test-builds plain-release dist

build:
	$(WITH_LLVM) cargo build --release --locked --features mlir

test:
	scripts/find-llvm
	# The manual's examples use jq.
	command -v jq >/dev/null || $$([ "$$(id -u)" = 0 ] || echo sudo) apt-get install -qq jq
	# Each of these leaves a core idle for much of its time, so they run side by side.
	$(MAKE) --jobs 3 test-builds plain-release lint-python $(RELEASES_OF_JAX)
	$(WITH_VENV) target/debug/xlatool setup pjrt-cpu mlir iree
	$(WITH_LLVM) $(WITH_VENV) cargo test --locked --no-fail-fast --features mlir
	$(WITH_LLVM) $(WITH_VENV) XLATOOL="$(RELEASE)" cargo test --locked --features mlir --test stablehlo
	$(WITH_VENV) XLATOOL="$(RELEASE)" lit --succinct lit-tests

# With the fuzz targets.
test-builds: lint-rust
	$(WITH_LLVM) cargo build --locked --workspace --features mlir
	$(WITH_LLVM) cargo test --locked --features mlir --no-run

# It calls MLIR without melior. And the compiler has miscompiled a release build before, which no debug build would show.
plain-release:
	cargo build --release --locked

lint: lint-rust lint-python

lint-rust:
	cargo fmt --all --check
	$(WITH_LLVM) cargo clippy --locked --workspace --all-targets --features mlir -- -D warnings
	cargo clippy --locked --lib -- -D warnings

lint-python: $(VENV)/installed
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
