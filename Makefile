PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable
WITH_RAY := tests/cluster tests/end_to_end tests/served/test_on_ray.py
OF_MODELS := tests/models tests/gpu tests/golden

.PHONY: install demo test test-all test-without-ray test-platform test-models test-with-ray test-older-ray lint bench

install: .venv/installed

demo: .venv/installed
	$(BIN)/stepweave run demo

# Three parts run at a time. All tests that start Ray are in one, so that there is one Ray at a time. The models'
# tests and the linters take only the time that the others leave, as Ray does not start on a crowded machine.
test test-all: .venv/installed-dev
	$(MAKE) --no-print-directory --jobs=3 --keep-going test-with-ray test-without-ray MARKS="$(MARKS)"

test: MARKS := not slow

test-without-ray: test-platform test-models lint

test-platform: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet -m "$(MARKS)" $(addprefix --ignore=,$(WITH_RAY) $(OF_MODELS))

test-models: .venv/installed-dev
	OMP_NUM_THREADS=1 nice -n 19 $(BIN)/pytest --quiet -m "$(MARKS)" $(OF_MODELS)

test-with-ray: .venv/installed-dev
	$(BIN)/pytest --quiet -m "$(MARKS)" $(WITH_RAY)

# The oldest Ray that pyproject.toml allows, in a folder of its own beside the pinned one.
test-older-ray: .venv/installed-dev
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .venv/older-ray 'ray==2.60.*'
	PYTHONPATH=$(CURDIR)/.venv/older-ray $(BIN)/pytest --quiet -m "not slow" $(WITH_RAY) tests/test_private_hooks.py

bench: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.speed $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	nice -n 19 $(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Stepweave needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. This takes some minutes, and with PyTorch's CUDA libraries about 7 GB."
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed
