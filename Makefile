# Uses .venv if there is one, and otherwise the active Python.
PYTHON ?= $(firstword $(wildcard .venv/bin/python) python)
PYTEST = $(PYTHON) -m pytest --numprocesses 2 --dist worksteal

.PHONY: test test-slow lint

test: lint
	$(PYTEST) -m "not slow"

test-slow:
	$(PYTHON) -m pytest -m slow

lint:
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(PYTHON) -c "from importlinter.cli import lint_imports_command as lint; lint()" --no-logo
