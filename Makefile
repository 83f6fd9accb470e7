PYTHON ?= python3
VENV ?= .venv
FLOORS ?= .venv-floors
PICTURE ?= demo.png
BIN := $(VENV)/bin

.PHONY: demo docs notebooks quick test test-floors test-oldest-dask lint

# PICTURE=docs/images/demo.png renews the README's picture.
demo: $(VENV)/.demo
	$(BIN)/dill-learn demo --picture $(PICTURE)

# Two test processes with a thread each: many tests start worker processes of their own.
test: $(VENV)/.test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile $(ARGS)

# The same tests on Python 3.11, with the lowest version of each package that pyproject.toml allows.
test-floors:
	python3.11 .ci/floors.py > $(FLOORS).txt
	PIP_CONSTRAINT=$(abspath $(FLOORS).txt) $(MAKE) test PYTHON=python3.11 VENV=$(FLOORS)

# The cluster tests on the oldest Dask that is supported, which goes in a folder of its own.
test-oldest-dask: $(VENV)/.test
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $(VENV)/oldest-dask \
		dask==2026.1.1 distributed==2026.1.1
	PYTHONPATH=$(abspath $(VENV)/oldest-dask) OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		$(BIN)/pytest -q -n 2 --dist loadfile tests/dask tests/checkpoint/test_cluster.py $(ARGS)

quick:
	$(MAKE) test ARGS='-m "not slow" $(ARGS)'

docs: $(VENV)/.docs
	PATH="$(abspath $(BIN)):$$PATH" mkdocs build

notebooks: $(VENV)/.test
	$(BIN)/python notebooks/run.py

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/cycles.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# A stamp for each extra that is installed.
$(VENV)/.demo $(VENV)/.docs $(VENV)/.test: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
