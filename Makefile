VENV ?= .venv
PYTHON ?= python$(shell cat .python-version)
BIN := $(VENV)/bin
# Where there is a driver, nvcc comes by pip.
EXTRAS := $(if $(shell command -v nvidia-smi),dev-cuda,dev)
INSTALLED := $(VENV)/installed-$(EXTRAS)
COMMA := ,
TRAINING_TESTS := tests/host tests/crossgrad tests/dropoutgs

.PHONY: install demo test lint test-training test-others gpu-check system-packages

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable ".[$(subst -,$(COMMA),$(EXTRAS))]"
	# Both OpenCVs are cv2. The headless one goes last, as it needs no libGL.
	$(BIN)/pip install --constraint constraints.txt --force-reinstall --no-deps opencv-python-headless
	touch $@

demo: install
	$(BIN)/ns-splat demo

system-packages:
	tests/install_system_packages.sh

test: system-packages install
	$(MAKE) --jobs 2 --output-sync lint test-training test-others

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Two halves of one thread each, as most tests cannot use a second core.
test-training test-others: export OMP_NUM_THREADS = 1

test-training:
	$(BIN)/pytest -m "not gpu" $(TRAINING_TESTS)
	$(BIN)/python -m tests.second_device -m pytest -m gpu

test-others:
	$(BIN)/pytest -m "not gpu" $(addprefix --ignore ,$(TRAINING_TESTS))

gpu-check: install
	$(BIN)/python -m benchmarks.gpu --build-only
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks.gpu
