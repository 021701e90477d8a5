PYTHON ?= python3
CORPUS ?= demo
BIN := .venv/bin

.PHONY: demo test install lint

# Through the environment, so that the shell never reads a path with spaces or quotes as code.
demo: export EMBENCH_DEMO_CORPUS := $(value CORPUS)
demo: install
	@$(BIN)/embench demo --corpus "$$EMBENCH_DEMO_CORPUS"

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev: .venv/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
