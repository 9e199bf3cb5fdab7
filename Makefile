# `make run` and `make test` do all their own set-up.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Tests often wait for a container or a server, so three workers keep two cores busy.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadgroup
# The tests compare xrun with these versions of CTest too. Each has a folder of its own, which is not on PATH.
CMAKES := $(VENV)/cmake/4.4.2 $(VENV)/cmake/4.5.1
# They do the same with a newer Meson and Automake than Debian 12's, and with an older pytest than their own.
TOOLS := $(CMAKES) $(VENV)/meson/1.13.1 $(VENV)/automake/trixie $(VENV)/pytest/7.2.1
# With a current QEMU on their PATH, a test that has a cache of its own need not fetch one.
TOOLS += $(VENV)/qemu/trixie
# The lock file pins every Python package. pip installs from it as constraints, so it adds no package by itself.
LOCK := constraints.txt
# As variables, the constraints also reach the build backend: older pips use the first for that, and newer the second.
INSTALL := PIP_CONSTRAINT=$(LOCK) PIP_BUILD_CONSTRAINT=$(LOCK) $(BIN)/pip install --quiet
UV := $(VENV)/uv/0.13.15

.PHONY: run test test-fast test-all lint bench lock

run: $(VENV)/installed
	$(BIN)/xrun matrix.yaml $(ARGS)

test: $(VENV)/installed-dev $(TOOLS)
	sh tests/install-tools.sh
	$(PYTEST) -m 'not slow' $(ARGS)

test-fast: $(VENV)/installed-dev
	$(PYTEST) --fast -m 'not slow' -rfE $(ARGS)

test-all: $(VENV)/installed-dev $(TOOLS)
	sh tests/install-tools.sh
	$(PYTEST) $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/boundaries.py

bench: $(VENV)/installed-dev
	sh tests/install-tools.sh
	$(BIN)/python benchmarks/bench.py $(ARGS)

# Moves every pin to the newest release. ARGS=--no-upgrade changes only the pins that pyproject.toml forces to change.
lock: $(UV)
	$(BIN)/python .ci/build-requirements.py >$(VENV)/build-requirements.in
	$(UV)/bin/uv pip compile pyproject.toml $(VENV)/build-requirements.in --all-extras --universal \
		--python-version 3.11 --quiet --no-annotate --custom-compile-command 'make lock' \
		--output-file $(LOCK) $(or $(ARGS),--upgrade)

$(BIN)/pip:
	sh .ci/make-venv.sh $(PYTHON) $(VENV)

$(VENV)/installed: pyproject.toml $(LOCK) | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml $(LOCK) | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/installed

$(VENV)/cmake/%: | $(BIN)/pip
	$(BIN)/pip install --quiet --upgrade --target $@.partial cmake==$*
	mv $@.partial $@

$(VENV)/meson/%: | $(BIN)/pip
	$(BIN)/pip install --quiet --upgrade --target $@.partial meson==$*
	mv $@.partial $@

# It shares what it depends on with the tests' own pytest.
$(VENV)/pytest/%: | $(BIN)/pip
	$(BIN)/pip install --quiet --upgrade --no-deps --target $@.partial pytest==$*
	mv $@.partial $@

# The name is a Debian release. Without apt this is left out, and the tests that need it skip.
$(VENV)/automake/%: | $(BIN)/pip
	-sh tests/unpack-automake.sh $* $(realpath $(VENV))/automake/$*

$(VENV)/qemu/%: | $(BIN)/pip
	-XRUN_RELEASE=$* XRUN_DEBIAN_KEYRING=runner/xrun/toolchains/debian-keys.gpg sh runner/xrun/toolchains/unpack.sh \
		alone host $(realpath $(VENV))/qemu/apt $@.partial qemu-user >/dev/null && mv $@.partial $@

$(VENV)/uv/%: | $(BIN)/pip
	$(BIN)/pip install --quiet --upgrade --target $@.partial uv==$*
	mv $@.partial $@
