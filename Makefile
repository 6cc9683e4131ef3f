# `make demo` and `make test` need only Python 3.11 or later, make and a C++ compiler.
PYTHON ?= python3
VENV ?= .venv
TORCH ?= 2.13.0
# Without a GPU, the CUDA kernels are not built. FLEXNET_CUDA=ON or OFF decides otherwise.
HAS_GPU := $(shell nvidia-smi -L 2>/dev/null)
FLEXNET_CUDA ?= $(if $(HAS_GPU),AUTO,OFF)

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
# The short option -C needs a newer pip than Debian 12 has.
EDITABLE := --no-build-isolation --config-settings=build-dir=build/editable -e
NATIVE := $(shell find ops tests/simulator -name '*.cpp' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh')
BUILD_FILES := CMakeLists.txt $(wildcard ops/*.cmake tests/simulator/CMakeLists.txt)
DEMO := outputs/demo_$(shell date +%Y-%m-%d_%H-%M-%S)
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: install demo test lint docs format sanitize check-cuda rehearse-gpu check-arm check-compilers check-install check-viewer check-web bench

install: $(VENV)/.built

$(VENV)/.tools:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install torch==$(TORCH)
	$(PIP) install scikit-build-core nanobind cmake ninja
	touch $@

$(VENV)/.built: $(VENV)/.tools pyproject.toml $(BUILD_FILES) $(NATIVE)
	FLEXNET_CUDA=$(FLEXNET_CUDA) $(PIP) install $(EDITABLE) .
	touch $@

$(VENV)/.simulator: $(VENV)/.built
	FLEXNET_CUDA=$(FLEXNET_CUDA) FLEXNET_SIMULATOR=ON \
	  $(PIP) install $(EDITABLE) '.[test,lint,docs]'
	touch $@

demo: install
	$(BIN)/python scripts/demo_tile.py $(DEMO)/tiles
	$(BIN)/flexnet-predict ckpt=airborne input=$(DEMO)/tiles output=$(DEMO)/classified products=$(DEMO)/delivery
	$(BIN)/python train.py output_dir=$(DEMO)/scans $(DEMO_FLAGS)
	$(BIN)/python train.py task=enhancement output_dir=$(DEMO)/photos $(DEMO_FLAGS)
	@echo; echo "The delivery, pictures and reports:"; ls -1U $(DEMO)/delivery/* $(DEMO)/*/pictures/*.png $(DEMO)/*/report.html

# The kernels' tests use every thread, in one process. Beside it, the rest share two of one thread.
KERNEL_TESTS := $(filter-out tests/ops/test_compiling.py, \
  $(wildcard $(addsuffix /test_*.py,tests/ops tests/nn tests/models)))
# With the bytecode at hand, each process that a test starts is quicker. An idle OpenMP thread that
# spins for long makes the kernels' tests ten times slower while another job has a core.
test: $(VENV)/.simulator
	@$(BIN)/python -m compileall -q flexnet
	@mkdir -p build
	GOMP_SPINCOUNT=2000 $(BIN)/python -m pytest -q --every-kernel $(KERNEL_TESTS) $(PYTEST_FLAGS) \
	  >build/kernel-tests.log 2>&1 & \
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist loadfile --no-loadscope-reorder tests \
	  $(addprefix --ignore=,$(KERNEL_TESTS) tests/web) $(PYTEST_FLAGS); rest=$$?; \
	wait $$!; kernels=$$?; cat build/kernel-tests.log; [ $$rest = 0 ] && [ $$kernels = 0 ]

lint: $(VENV)/.simulator
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/check_circles.py
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE)

docs: $(VENV)/.simulator
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

format: $(VENV)/.simulator
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	@$(BIN)/clang-format -i $(NATIVE)

sanitize: $(VENV)/.simulator
	scripts/sanitize.sh

check-cuda: $(VENV)/.tools
	$(BIN)/python scripts/check_cuda_build.py

rehearse-gpu: $(VENV)/.tools
	scripts/rehearse_gpu.sh

check-arm: $(VENV)/.tools
	scripts/check_arm.sh

check-compilers: $(VENV)/.simulator
	scripts/check_compilers.sh

check-install: $(VENV)/.tools
	TORCH=$(TORCH) scripts/check_install.sh

check-viewer: install
	scripts/check_viewer.sh

check-web: $(VENV)/.simulator
	rm -rf build/web && mkdir -p build/web && cd build/web && npm pack --silent onnxruntime-web@1
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q tests/web

bench: install
	$(PIP) install $(EDITABLE) '.[bench]'
	$(BIN)/python -m benchmarks.ops
	$(BIN)/python -m benchmarks.scaling
