PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test test-slow lint bench notebooks

demo: .venv/product-installed
	$(BIN)/tfbach demo

# One thread for each process, since idle threads spin on the core that the other process needs.
test: .venv/installed
	OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-slow: .venv/installed
	$(BIN)/pytest -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/installed .venv-peers/installed
	$(BIN)/python -m benchmarks $(WORKS)

notebooks: .venv/installed
	$(BIN)/python notebooks/store_outputs.py notebooks/*.ipynb

# uv installs these large environments several times as quickly as pip.
define environment
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet uv
	$(@D)/bin/uv pip install --quiet --python $(@D)/bin/python $(1)
	touch $@
endef

# The demo needs no extra. The tests add theirs to the same environment.
.venv/product-installed: pyproject.toml
	$(call environment,--editable .)

.venv/installed: pyproject.toml
	$(call environment,--compile-bytecode --editable '.[dev]')

.venv-peers/installed: benchmarks/peers.txt
	$(call environment,--compile-bytecode --requirement $<)

.venv-tf216/installed: examples/requirements-tf216.txt
	$(call environment,--compile-bytecode --requirement $<)
