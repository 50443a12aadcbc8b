PYTHON ?= python3
ROUNDING ?= 1
PYTEST = .venv/bin/pytest -n 2 --dist loadfile --no-loadscope-reorder
# The release of PyTorch that is tested, which is also the lower bound in pyproject.toml.
TORCH = torch==2.13.0
OLDEST_FLOWER = flwr==$(shell sed -n 's/.*"flwr>=\([0-9.]*\).*/\1/p' pyproject.toml)
# Between them, these call into every dependency.
TOUCH_EVERY_DEPENDENCY = tests/models tests/fitting tests/flows/formats/test_formats.py \
	tests/flows/packets/test_capture.py tests/monitoring/outputs tests/monitoring/test_follow.py \
	tests/federation/rules/test_rule_contract.py tests/deployment/test_access.py \
	tests/detector/test_model_file.py tests/papers/test_ga_ensemble.py tests/manual/test_examples.py

# Modules are compiled as they are first imported. The tests start hundreds of processes, and each
# would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test slow lint types pytest rounding reference wheels lowest oldest-flower

demo: .venv-demo/ready
	.venv-demo/bin/botsieve demo

# mypy uses one core, so the other starts on the tests meanwhile.
test: lint
	$(MAKE) --no-print-directory -j 2 types pytest

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports

types: .venv/ready
	.venv/bin/mypy

pytest: .venv/ready
	$(PYTEST)

# End-to-end tests that take too long for `make test`.
slow: .venv/ready
	$(PYTEST) -m slow

rounding: .venv/ready
	ROUNDING=$(ROUNDING) PYTHONPATH=$(CURDIR)/tests/rounding $(PYTEST)

reference: .venv/ready
	.venv/bin/python tests/manual/reference.py

wheels: .venv/ready
	.venv/bin/pytest tests/dependencies/check_wheels.py

# Its own cache of kernels, since each release of numba would discard the other's.
lowest: .venv-lowest/ready
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-lowest/kernels .venv-lowest/bin/pytest \
		tests/dependencies/check_lowest.py $(TOUCH_EVERY_DEPENDENCY)

# `make test` and `make slow` run these tests on the newest Flower.
oldest-flower: .venv-flower/ready
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-flower/kernels .venv-flower/bin/pytest -m '' tests/flower_app

.venv-flower/ready: pyproject.toml .venv/ready
	.venv/bin/uv venv --quiet --clear --python .venv/bin/python $(@D)
	.venv/bin/uv pip install --quiet --python $(@D)/bin/python --editable '.[flower]' \
		$(OLDEST_FLOWER) hypothesis pytest
	touch $@

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --no-compile --editable .
	touch $@

# uv installs several times faster than pip. PyTorch comes through pip, whose settings can point at
# a CPU build.
.venv-lowest/ready: RESOLUTION = --resolution lowest-direct
.venv/ready .venv-lowest/ready: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-compile --no-deps uv $(TORCH)
	$(@D)/bin/uv pip install --quiet --python $(@D)/bin/python $(RESOLUTION) --editable '.[dev]'
	touch $@
