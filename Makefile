PYTHON ?= python3
BIN := .venv/bin
NEWEST_PYTHON := 3.14
NEWEST := .venv-newest

.PHONY: install demo lint quick test newest

install: .venv/installed

.venv/installed: pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements/dev.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

demo: install
	$(BIN)/warm demo --out demo-output

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

quick: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal -m 'not slow'

test: lint studio-install
	$(BIN)/pytest

# The quick tests under the newest Python for which conda-forge has a CPU build of torch. It needs micromamba.
newest: install $(NEWEST)/installed
	OMP_NUM_THREADS=1 $(NEWEST)/bin/python -m pytest -q -n auto --dist worksteal -m 'not slow'
	OTHER_PYTHON=$(abspath $(BIN))/python $(NEWEST)/bin/python -m pytest -q tests/model/test_saved_rules.py -m slow

$(NEWEST)/installed: pyproject.toml requirements/dev.txt
	rm -rf $(NEWEST)
	micromamba create --quiet --yes --prefix $(abspath $(NEWEST)) -c conda-forge python=$(NEWEST_PYTHON) pytorch-cpu pip
	grep -Ev '^(torch|pyspark)==' requirements/dev.txt >$(NEWEST)/requirements.txt
	$(NEWEST)/bin/pip install --quiet --no-deps -r $(NEWEST)/requirements.txt --editable .
	touch $@

include studio.mk
