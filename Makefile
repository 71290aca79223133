VENV ?= .venv
PYTHON ?= python3
BIN := $(VENV)/bin
# Where there is a driver, nvcc comes by pip.
EXTRAS := $(if $(shell command -v nvidia-smi),dev-cuda,dev)
INSTALLED := $(VENV)/installed-$(EXTRAS)
COMMA := ,

.PHONY: install demo test gpu-check system-packages

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable ".[$(subst -,$(COMMA),$(EXTRAS))]"
	touch $@

demo: install
	$(BIN)/ns-splat demo

system-packages:
	tests/install_system_packages.sh

test: system-packages install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -m "not gpu"
	$(BIN)/python -m tests.second_device -m pytest -m gpu

gpu-check: install
	$(BIN)/python -m benchmarks.gpu --build-only
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks.gpu
