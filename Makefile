PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
# Two workers share the cores, so their threads must not spin while they wait.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: demo test test-full lint

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/installed-test: .venv/installed
	$(INSTALL) '.[test]'
	touch $@

demo: .venv/installed
	mkdir -p build
	$(BIN)/recurra forecast examples/co2.csv --target co2 --horizon 104 -o build/co2.csv --report build/co2.html

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST)

test-full: lint
	$(PYTEST) -m 'full or not full'
