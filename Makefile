# Every target sets up .venv when it must. To use an environment of your own instead: make test PYTHON=python
ifndef PYTHON
PYTHON = .venv/bin/python
INSTALLED = .venv/installed
EXTRAS = .venv/installed-extras
endif

TORCH = 2.11
TORCHVISION = 0.26
OLDEST = .venv/torch-$(TORCH)
TRAINING_TESTS = $(addprefix tests/,training backbones/test_networks.py discriminators/test_contract.py \
	device_check/test_check.py store/test_released_format.py)

.PHONY: quickstart test test-slow test-oldest-torch lint

quickstart: $(INSTALLED)
	$(PYTHON) -m bench.run digits_all

test: lint
	$(PYTHON) -m pytest --numprocesses 2 --dist worksteal -m "not slow"

# A file's tests stay in one process, because those of SLURM share a cluster.
test-slow: $(EXTRAS) test-oldest-torch
	$(PYTHON) -m pytest --numprocesses 2 --dist loadfile -m slow

# The tests of training, with pyproject.toml's lowest torch ahead of the installed one.
test-oldest-torch: $(INSTALLED) $(OLDEST)/installed
	PYTHONPATH=$(CURDIR)/$(OLDEST) $(PYTHON) -c "import torch; assert torch.__version__.startswith('$(TORCH)')"
	PYTHONPATH=$(CURDIR)/$(OLDEST) $(PYTHON) -m pytest --numprocesses 2 -m "not slow" $(TRAINING_TESTS)

$(OLDEST)/installed:
	$(PYTHON) -m pip install --no-compile --target $(OLDEST) torch==$(TORCH).0 torchvision==$(TORCHVISION).0
	touch $@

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
	.venv/bin/python -m pip install --editable ".[dinov2,timm]" torchmetrics
	.venv/bin/python -m pip install --no-deps torch-mimicry
	touch $@
