PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-quick test-install lint install

demo: $(VENV)/.product
	$(BIN)/driftline demo

test: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist loadgroup -rs -m "not install" $(TESTS)

test-quick: $(VENV)/.dev
	$(BIN)/pytest -n 2 -q -m "not (slow or kafka or browser or install)" $(TESTS)

test-install: $(VENV)/.dev
	$(BIN)/pytest -n 2 -rs -m install

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.dev

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@ $(VENV)/.product
