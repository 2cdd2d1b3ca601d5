# Each target installs what it lacks, into the system and into .venv, and builds before it runs.

VENV ?= .venv
BUILD ?= build/make
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
PYTEST_FLAGS ?= -n 2 --dist worksteal

# By name, so that a software device will do.
ENGINE ?= $(if $(filter arm64,$(shell uname -m)),mlx,vulkan)

KERAS := $(abspath $(BUILD))/keras
LIBRARIES := $(abspath $(BUILD))/libraries
BIN := $(abspath $(VENV))/bin
BRIDGE_HEADERS := $(abspath $(BUILD))/bridge-headers
SHADERS := $(abspath $(BUILD))/shaders
CTEST := ctest --test-dir "$(BUILD)" --parallel $(JOBS) --output-on-failure --no-tests=error
# MLX's CPU back end is slow, so it gets only the smaller workloads.
MLX_TESTS := tests/ops tests/plugin -k "not test_workload[ or mlp] or gan]"
CXX_FILES = $(shell find $(wildcard src tests benchmarks) -name '*.cc' -o -name '*.h')
# From release 22 it skips system headers, and is three times as fast.
RUN_CLANG_TIDY = $(shell command -v run-clang-tidy-22 || echo run-clang-tidy)

MATRIX_TESTS ?= *HalfTypes/vulkan
FUZZ_SECONDS ?= 300
MACOS_FLAGS ?= --all-releases
SANITIZED_PROGRAMS := unit_tests compiler_tests runtime_tests engine_tests vulkan_tests
SANITIZED_TESTS := .
SANITIZER_SETTINGS := LSAN_OPTIONS=suppressions="$(CURDIR)/tests/cpp/driver_leaks.txt" \
	TSAN_OPTIONS=suppressions="$(CURDIR)/tests/cpp/driver_races.txt"
# $(call configure_in,suffix of the build folder,options)
configure_in = cmake -S . -B "$(BUILD)-$(1)" -G Ninja --log-level=WARNING \
	-DPython_EXECUTABLE="$(BIN)/python" -DSTERLING_BUILD_TESTS=ON $(2)

# Spares ccache a run of the preprocessor for each file.
export CCACHE_DEPEND ?= 1

ifeq ($(shell uname -s),Darwin)
PLUGIN := $(abspath $(BUILD))/libsterling.dylib
OWN_WHEEL := dist/*-macosx*.whl
# Apple's own Python is too old for TensorFlow, and Homebrew's newest is often too new.
PYTHON ?= python3.12
export MACOSX_DEPLOYMENT_TARGET ?= $(if $(filter arm64,$(shell uname -m)),14.0,13.0)
else
PLUGIN := $(abspath $(BUILD))/libsterling.so
OWN_WHEEL := dist/*-manylinux*.whl
PYTHON ?= python3
endif

# Runs Python with the plug-in as built, without installing it.
RUN := TF_PLUGGABLE_DEVICE_LIBRARY_PATH="$(PLUGIN)" PYTHONPATH="$(CURDIR)/python" "$(BIN)/python"

.PHONY: help demo test test-mlx lint check-macos format wheel clean everything plugin configure venv
.PHONY: test-slow test-all test-wheel sanitize sanitize-threads sanitize-runtime fuzz
.PHONY: test-matrix-units test-keras test-tensorflow test-libraries test-applications examples accuracy
.PHONY: test-metal-kernels metal-costs test-limits test-radv
.PHONY: wheels windows-wheel test-releases test-wine
.PHONY: build-packages test-packages lint-packages fuzz-packages wine-packages
.NOTPARALLEL:

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-18s %s\n", $$1, $$2}'

demo: plugin ## Train a small network on the device and on the CPU, and compare
	@$(RUN) -m sterling demo

test test-mlx test-metal-kernels test-slow test-all: export XDG_CACHE_HOME = $(abspath $(BUILD))/cache
test: export STERLING_VULKAN_VALIDATE = 1
test: export STERLING_VULKAN_DUMP = $(SHADERS)
test: everything ## Test every engine, and TensorFlow on this platform's, under Vulkan's validation
	@rm -rf "$(SHADERS)" && mkdir "$(SHADERS)"
	$(CTEST) --exclude-regex 'mlx_fused|mlx_kernels|like_'
	$(RUN) -m pytest $(PYTEST_FLAGS)
	@scripts/validate-shaders "$(SHADERS)" $(JOBS)

test-mlx: everything ## Test MLX's fusion, the generated Metal kernels, and TensorFlow on MLX
	STERLING_TEST_PROGRAMS=150 $(CTEST) --tests-regex 'mlx_fused|mlx_kernels'
	STERLING_ENGINE=mlx STERLING_TEST_GRAPHS=0:20 $(RUN) -m pytest $(PYTEST_FLAGS) $(MLX_TESTS)

test-metal-kernels: export STERLING_ENGINE = mlx
test-metal-kernels: export STERLING_MLX_KERNELS = 1
test-metal-kernels: everything ## Test the generated Metal kernels on 2,000 programs, the plug-in's tests and every workload
	STERLING_TEST_PROGRAMS=2000 $(CTEST) --tests-regex mlx_kernels --timeout 7200
	STERLING_TEST_GRAPHS=0:20 $(RUN) -m pytest $(PYTEST_FLAGS) $(MLX_TESTS)
	$(RUN) -m pytest $(PYTEST_FLAGS) -m "" tests/plugin/test_workloads.py -k "test_workload["

test-slow: everything ## Test the large workloads, planted faults, exhaustion and several GPUs
	$(RUN) -m pytest $(PYTEST_FLAGS) -m slow

test-all: test test-mlx test-slow ## All of those, endurance, and `sterling verify` on every workload
	$(RUN) -m pytest $(PYTEST_FLAGS) -m long
	STERLING_ENGINE=mlx $(RUN) -m pytest $(PYTEST_FLAGS) -m "" tests/plugin/test_workloads.py

test-matrix-units: everything ## Test the kernels for matrix units on a newer lavapipe (needs micromamba)
	test -d "$(BUILD)/lavapipe" || micromamba create --yes --quiet --prefix "$(abspath $(BUILD))/lavapipe" \
		--channel conda-forge "mesa-lavapipe>=26" spirv-tools vulkan-validation-layers
	scripts/test-matrix-units "$(abspath $(BUILD))/lavapipe" "$(BUILD)" "$(MATRIX_TESTS)"

test-limits: everything ## Test the engine under the limits of a Radeon, an Arc and an integrated GPU
	$(CTEST) --tests-regex like_

test-radv: everything ## Build the workloads' pipelines with AMD's compiler, for three of its GPUs
	test -d "$(BUILD)/radv/usr" || scripts/fetch-radv "$(BUILD)/radv"
	cmake --build "$(BUILD)" --parallel $(JOBS) --target build_pipelines
	$(RUN) scripts/check_radv.py "$(BUILD)"

test-keras: plugin $(KERAS)/fetched ## Run Keras's own tests with the plug-in off and on (needs micromamba)
	$(RUN) scripts/keras_suite/compare.py --engine $(ENGINE) "$(KERAS)" $(KERAS_FLAGS)

test-tensorflow: plugin ## Run TensorFlow's op tests, from the folder OP_TESTS, with the plug-in on and off
	$(RUN) scripts/op_suite/compare.py --engine $(ENGINE) --jobs $(JOBS) --out "$(BUILD)/op-tests" \
		"$(or $(OP_TESTS),$(error Set OP_TESTS to a folder of tests; see docs/accuracy.md))" $(OP_TEST_FLAGS)

# In one process, which runs each library once for all its tests.
test-libraries: plugin $(LIBRARIES)/installed ## Compare models of five other libraries with the CPU
	STERLING_ENGINE=$(ENGINE) STERLING_TEST_LIBRARIES="$(LIBRARIES)" $(RUN) -m pytest tests/libraries

test-applications: plugin ## Compare a model of each family in keras.applications with the CPU
	STERLING_ENGINE=$(ENGINE) $(RUN) scripts/check_applications.py

examples: plugin ## Run pretrained ResNet-50 and GPT-2 on the CPU and on the device
	"$(BIN)/python" -m pip install --quiet --requirement examples/requirements.txt
	STERLING_ENGINE=$(ENGINE) $(RUN) examples/classify_image.py
	STERLING_ENGINE=$(ENGINE) $(RUN) examples/generate_text.py

metal-costs: everything ## Count what training steps would cost on Metal
	@$(RUN) benchmarks/metal_costs.py "$(BUILD)"

accuracy: plugin ## Print each element-wise function's error in ulps
	@STERLING_ENGINE=$(ENGINE) $(RUN) scripts/measure_accuracy.py

$(LIBRARIES)/installed: tests/libraries/requirements.txt | venv
	rm -rf "$(LIBRARIES)"
	"$(BIN)/python" -m pip install --quiet --no-deps --target "$(LIBRARIES)" --requirement $<
	@touch "$@"

# Only conda-forge's package of Keras has the tests. They need JAX and Grain.
$(KERAS)/fetched:
	rm -rf "$(KERAS)"
	micromamba create --yes --quiet --no-deps --prefix "$(KERAS)" --channel conda-forge keras=3.15.1
	"$(BIN)/python" -m pip install --quiet --no-deps --target "$(KERAS)" jax==0.10.2 jaxlib==0.10.2 \
		grain==0.2.19 array-record etils importlib-resources portpicker psutil zipp
	@touch "$@"

lint: test-packages lint-packages venv ## Check format, style and types
	@$(call configure_in,lint,-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON)
	@clang-format --dry-run --Werror $(CXX_FILES)
	"$(BIN)/ruff" format --check
	"$(BIN)/ruff" check
	"$(BIN)/mypy"
	$(RUN_CLANG_TIDY) -p "$(BUILD)-lint" -j $(JOBS) -quiet '$(CURDIR)/(src|tests|benchmarks)/'

check-macos: lint-packages venv ## On Linux: build for both kinds of Mac, and check the symbols
	"$(BIN)/python" scripts/check_macos.py "$(BUILD)/macos" --jobs $(JOBS) $(MACOS_FLAGS)

format: lint-packages venv ## Rewrite the sources in the project's format
	@clang-format -i $(CXX_FILES)
	"$(BIN)/ruff" check --select I --fix
	"$(BIN)/ruff" format

wheel: venv ## Build this system's wheel into dist/
	"$(BIN)/python" scripts/fetch_headers.py "$(BRIDGE_HEADERS)"
	rm -f $(OWN_WHEEL)
	"$(BIN)/python" -m pip wheel --no-deps --no-build-isolation --wheel-dir dist . \
		-Cbuild-dir="$(BUILD)-wheel" -Ccmake.define.STERLING_BRIDGE_HEADERS="$(BRIDGE_HEADERS)"
ifeq ($(shell uname -s),Linux)
	"$(BIN)/python" -m pip install --quiet auditwheel patchelf
	PATH="$(BIN):$$PATH" auditwheel repair --exclude libmlx.so --wheel-dir dist dist/*-linux_*.whl
	rm dist/*-linux_*.whl
endif

test-wheel: wheel ## Try the wheel in a new environment, with the packages in TENSORFLOW
	scripts/test-wheel "$(BIN)/python" $(OWN_WHEEL) $(TENSORFLOW)

# Later releases of Keras need NumPy 2, which TensorFlow 2.16 and 2.17 do not take.
test-releases: wheel ## Try it beside each release of TensorFlow
	for minor in 16 17; do scripts/test-wheel "$(BIN)/python" $(OWN_WHEEL) \
		"tensorflow-cpu==2.$$minor.*" keras==3.10.0 || exit; done
	for minor in 18 19 20 21 22; do \
		scripts/test-wheel "$(BIN)/python" $(OWN_WHEEL) "tensorflow-cpu==2.$$minor.*" || exit; done
	scripts/test-wheel "$(BIN)/python" $(OWN_WHEEL)

windows-wheel: venv ## On Linux: build the wheel for Windows into dist/
	"$(BIN)/python" scripts/windows_wheel.py "$(BUILD)/windows" dist

wheels: wheel windows-wheel ## On Linux: build the wheels for Linux and Windows

test-wine: windows-wheel wine-packages ## Try the wheel for Windows under Wine (needs micromamba)
	xvfb-run --auto-servernum scripts/test-wine "$(BIN)/python" "$(BUILD)/wine" dist/*-win_amd64.whl

sanitize: SANITIZE = address,undefined
sanitize-threads: SANITIZE = thread
sanitize: ## Run the C++ tests under ASan and UBSan
sanitize-threads: ## Run them under TSan
sanitize sanitize-threads: test-packages venv
	$(call configure_in,$@,-DSTERLING_SANITIZE=$(SANITIZE) -DSTERLING_MLX_DIR=none)
	cmake --build "$(BUILD)-$@" --parallel $(JOBS) --target $(SANITIZED_PROGRAMS)
	$(SANITIZER_SETTINGS) ctest --test-dir "$(BUILD)-$@" --parallel $(JOBS) --output-on-failure \
		--no-tests=error --tests-regex "$(SANITIZED_TESTS)"

sanitize-runtime: ## Run only the runtime's tests under both
	$(MAKE) sanitize sanitize-threads SANITIZED_PROGRAMS=runtime_tests SANITIZED_TESTS=runtime

fuzz: test-packages fuzz-packages venv ## Fuzz the readers of graphs and of the cache, for FUZZ_SECONDS each
	$(call configure_in,fuzz,-DCMAKE_CXX_COMPILER=clang++ -DSTERLING_FUZZ=ON)
	cmake --build "$(BUILD)-fuzz" --parallel $(JOBS) --target graph_fuzzer cache_fuzzer
	cd "$(BUILD)-fuzz" && "$(BIN)/python" "$(CURDIR)/tests/fuzz/seeds.py" && \
		./graph_fuzzer -max_total_time=$(FUZZ_SECONDS) -timeout=20 graphs && \
		./cache_fuzzer -max_total_time=$(FUZZ_SECONDS)

clean: ## Remove what was built
	rm -rf "$(BUILD)" "$(BUILD)"-* dist

everything: test-packages ## Build the plug-in, the C++ tests and the kernel benchmark
	@$(MAKE) --no-print-directory configure TESTS=ON
	cmake --build "$(BUILD)" --parallel $(JOBS)

plugin: configure
	@cmake --build "$(BUILD)" --parallel $(JOBS) --target sterling_plugin

configure: venv
	@cmake -S . -B "$(BUILD)" -G Ninja --log-level=WARNING -DPython_EXECUTABLE="$(BIN)/python" \
		$(if $(TESTS),-DSTERLING_BUILD_TESTS=ON) >/dev/null

venv: build-packages $(VENV)/requirements.txt

$(VENV)/requirements.txt: pyproject.toml
	test -x "$(BIN)/python" || $(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" scripts/requirements.py >"$@.new"
	"$(BIN)/python" -m pip install --disable-pip-version-check --requirement "$@.new"
# Keras 2, for the tests. It would bring the CUDA build of TensorFlow along.
	"$(BIN)/python" -m pip install --disable-pip-version-check --no-deps tf-keras
	@mv "$@.new" "$@"

build-packages test-packages lint-packages fuzz-packages wine-packages:
	@scripts/install-packages $(@:-packages=)
