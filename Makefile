# `make run` and `make test` do all their own set-up.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# xrun builds again when its environment changes.
unexport ARGS
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadgroup
# The tests compare xrun with these versions of CTest too. Each has a folder of its own, which is not on PATH.
CMAKES := $(VENV)/cmake/4.4.2 $(VENV)/cmake/4.5.1

.PHONY: run test test-all lint bench

run: $(VENV)/installed
	$(BIN)/xrun matrix.yaml $(ARGS)

test: $(VENV)/installed-dev $(CMAKES)
	sh tests/install-tools.sh
	$(PYTEST) -m 'not slow' $(ARGS)

test-all: $(VENV)/installed-dev $(CMAKES)
	sh tests/install-tools.sh
	$(PYTEST) $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-dev
	sh tests/install-tools.sh
	$(BIN)/python benchmarks/bench.py $(ARGS)

$(BIN)/pip:
	sh .ci/make-venv.sh $(PYTHON) $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/installed

$(VENV)/cmake/%: | $(BIN)/pip
	$(BIN)/pip install --quiet --upgrade --target $@.partial cmake==$*
	mv $@.partial $@
