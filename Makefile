# Every target sets up .venv when it must. To use an environment of your own instead: make test PYTHON=python
ifndef PYTHON
PYTHON = .venv/bin/python
INSTALLED = .venv/installed
EXTRAS = .venv/installed-extras
endif

.PHONY: quickstart test test-slow lint

quickstart: $(INSTALLED)
	$(PYTHON) -m bench.run digits_all

test: lint
	$(PYTHON) -m pytest --numprocesses 2 --dist worksteal -m "not slow"

test-slow: $(EXTRAS)
	$(PYTHON) -m pytest -m slow

lint: $(INSTALLED)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(PYTHON) -c "from importlinter.cli import lint_imports_command as lint; lint()" --no-logo

.venv/installed: pyproject.toml
	python3 -m venv .venv
	.venv/bin/python -m pip install --editable ".[dev]"
	touch $@

.venv/installed-extras: .venv/installed
	.venv/bin/python -m pip install --editable ".[dinov2]"
	.venv/bin/python -m pip install --no-deps torch-mimicry
	touch $@
