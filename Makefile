PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install
LOWEST ?= $(VENV)/lowest
PRODUCERS ?= $(VENV)/producers

.PHONY: demo test test-lowest check-recipes lint fuzz validate bench clean

# The audit fails on purpose: status 1 is the demo's success.
demo: $(VENV)/.installed
	$(BIN)/calib audit sample_data/preds.parquet --group region --plots demo-plots; test $$? -eq 1

# There is a worker for each core, so threads in BLAS or OpenMP would only compete.
test: $(VENV)/.dev
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --dist loadgroup

# The tests, with each dependency at the lowest version that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install -q uv
	$(LOWEST)/bin/uv pip compile -q --python $(LOWEST) --resolution lowest-direct --no-deps \
		--extra dask --extra delta --extra netcdf pyproject.toml -o $(LOWEST)/versions.txt
	$(LOWEST)/bin/uv pip install -q --python $(LOWEST) -c $(LOWEST)/versions.txt -e '.[dev]'
	$(LOWEST)/bin/python -m pytest $(ARGS)

# Run the libraries of docs/recipes.md. They take gigabytes, and an environment of their own.
check-recipes:
	$(PYTHON) -m venv $(PRODUCERS)
	$(PRODUCERS)/bin/python -m pip install -q -e '.[recipes]'
	$(PRODUCERS)/bin/python -m tests.binding.run_producers

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Fuzz the CSV reader for ten minutes.
fuzz: $(VENV)/.dev
	$(BIN)/python -m tests.io.formats.fuzz_csv --seconds 600

validate: $(VENV)/.installed
	$(BIN)/python -m validation $(ARGS)

bench: $(VENV)/.bench
	$(BIN)/python -m bench $(ARGS)

clean:
	rm -rf $(VENV) bench/files demo-plots

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(INSTALL) -q -e .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(INSTALL) -q -e '.[$*]'
	touch $@
