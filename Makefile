VENV ?= .venv
PYTHON ?= python3
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
# torch looks for ninja on the PATH when it builds gsplat.
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: install demo test gpu-check

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/ns-splat demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

gpu-check: install
	$(BIN)/python -c "import torch, sys; torch.cuda.is_available() or sys.exit('torch finds no GPU')"
	$(BIN)/pytest tests/render tests/test_gpu_step.py
	$(BIN)/python -m benchmarks.gpu
