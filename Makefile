PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
PEERS ?= build/peers
BIN := $(VENV)/bin
export PEERS

.PHONY: install example test lint bench bench-quick figures controllers

install: $(VENV)/installed

# The stamp is named after the version, so an environment of another Python is replaced.
%/python-$(PYTHON_VERSION):
	@$(PYTHON) --version 2>/dev/null | grep -qF 'Python $(PYTHON_VERSION).' || { echo \
	  "Python $(PYTHON_VERSION) was not found: get it with 'uv python install $(PYTHON_VERSION)' or from python.org, or set PYTHON=/path/to/it" \
	  >&2; exit 1; }
	$(PYTHON) -m venv --clear $*
	touch $@

.PRECIOUS: %/python-$(PYTHON_VERSION)

$(VENV)/installed: $(VENV)/python-$(PYTHON_VERSION) pyproject.toml
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# The last two pin old versions of libraries that they work without.
$(PEERS)/installed: benchmarks/peers/requirements.txt $(PEERS)/python-$(PYTHON_VERSION)
	$(PEERS)/bin/pip install --quiet --requirement $<
	$(PEERS)/bin/pip install --quiet --no-deps dadra gym-socks
	touch $@

example: install
	mkdir -p build
	$(BIN)/reachlearn run configs/van-der-pol.yaml -o build/van-der-pol.h5 --force
	$(BIN)/reachlearn plot build/van-der-pol.h5 -o build/van-der-pol.png --force

test: install
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 8 --dist worksteal

lint: install
	$(BIN)/ruff check --target-version py$(subst .,,$(PYTHON_VERSION)) .
	$(BIN)/ruff format --target-version py$(subst .,,$(PYTHON_VERSION)) --check .
	$(BIN)/mypy --python-version $(PYTHON_VERSION)

bench: install $(PEERS)/installed
	$(BIN)/python -m benchmarks $(SUITES)

bench-quick: install $(PEERS)/installed
	$(BIN)/python -m benchmarks --quick $(SUITES)

figures: install
	$(BIN)/python -m benchmarks papers
	cp build/benchmarks/figures/*.png docs/figures/

controllers: install
	$(BIN)/python scripts/train_controllers.py
