# Each target sets up what it needs. Choose another Paddle with, for example, `make test PADDLE=2.6.2`.
PYTHON ?= python3
PADDLE ?= 3.3.1
PADDLE_PACKAGE ?= paddlepaddle
# The processes that share the quick tests. With 0 they run in pytest's own.
JOBS ?= 2

VENV := .venvs/$(PADDLE_PACKAGE)-$(PADDLE)
GPU_VENV := .venvs/paddlepaddle-gpu-2.6.2
TOOLS := .venvs/tools
ARM := .venvs/aarch64
DETECTION := .venvs/detection
TORCH := .venvs/torch
PYTEST := -m pytest -q
UNDER_PADDLE := $(addprefix tests/,gpu/under_paddle paddle_api patch training kernel_table predictor audit saved_models)
CXX_FILES = $(shell find custom_ops tests examples -name '*.h' -o -name '*.cc' -o -name '*.cu' -o -name '*.cuh')

# The tests of ONNX and of notebooks run from Paddle 3.3.
EXTRAS := tests/requirements-onnx.txt tests/requirements-notebook.txt
WITH_EXTRAS := $(if $(filter 2.% 3.0.% 3.1.% 3.2.%,$(PADDLE)),,$(addprefix -r ,$(EXTRAS)))

# One at a time, since pip writes metadata into the checkout.
install_checkout = flock pyproject.toml $(1)/bin/pip install -q -e '.[test]'

export PATH := $(if $(wildcard /usr/lib/ccache),/usr/lib/ccache:)$(PATH)
# Each build has a scratch folder of its own.
export CCACHE_NOHASHDIR := 1

.PHONY: build demo bench bench-models test test-all test-slow test-paddle test-sweep test-native test-threads test-aarch64 test-nvcc test-gpu-wheel simulated-gpu test-simulated-gpu test-paddle-suite test-against-torch test-detection lint format clean

build: $(VENV)/ready
	$(VENV)/bin/python -m paddle_safeops build

# An audit with findings ends with status 1.
demo: build
	$(VENV)/bin/python -m paddle_safeops audit examples/demo.py || [ $$? = 1 ]

bench: build
	$(VENV)/bin/pip install -q -r benchmarks/requirements.txt
	$(VENV)/bin/python benchmarks/run.py $(ARGS)

# paddleseg's own requirements are left out, like paddledet's.
bench-models: $(DETECTION)/ready
	$(DETECTION)/bin/pip install -q -r benchmarks/requirements.txt
	$(DETECTION)/bin/pip install -q --no-deps paddleseg==2.8.0
	$(DETECTION)/bin/python -m paddle_safeops build
	$(DETECTION)/bin/python benchmarks/models.py $(ARGS)
	$(DETECTION)/bin/python benchmarks/model_memory.py

test: build
	$(VENV)/bin/python $(PYTEST) -m 'not slow' -n $(JOBS) --dist loadfile $(ARGS)

test-all: test test-slow $(if $(SKIP_NATIVE),,test-native)

test-slow: build
	$(VENV)/bin/python $(PYTEST) -m slow $(ARGS)

test-paddle: build
	$(VENV)/bin/python $(PYTEST) $(ARGS)

# Views, empty inputs and bad positions on Paddle's whole API. ARGS=--stock leaves out the patch.
test-sweep: build
	cd tests && ../$(VENV)/bin/python -m sweep $(ARGS)

# The CPU kernels, and the CUDA kernels in the emulator, without Paddle and under sanitizers.
test-native: $(TOOLS)/ready
	$(TOOLS)/bin/python tests/native/run.py cpu $(NATIVE_ARGS)
	$(TOOLS)/bin/python tests/native/run.py emulator $(NATIVE_ARGS)
	$(TOOLS)/bin/python $(PYTEST) tests/test_emulator_bites.py

# Most cases are too small to wake a second thread, and all of them take minutes.
THREADED ?= [avx2 and (thread or many_entries or a_long_index or test_many_blocks or long_axes)
test-threads: $(TOOLS)/ready
	$(TOOLS)/bin/python tests/native/run.py threads -k '$(THREADED)'

# Needs apt, qemu-user and g++-aarch64-linux-gnu.
test-aarch64: $(TOOLS)/ready $(ARM)/ready
	$(TOOLS)/bin/python tests/native/build.py aarch64
	qemu-aarch64 -L $(ARM) $(ARM)/usr/bin/python3 $(PYTEST) --backend=aarch64 \
		tests/kernels tests/native

# What nvcc shows without a GPU: no warnings and no spills.
test-nvcc: $(TOOLS)/ready $(VENV)/ready
	$(TOOLS)/bin/python tests/native/build.py gpu
	$(VENV)/bin/python $(PYTEST) tests/gpu/test_glue.py

# The real build for the newest GPU wheel on PyPI. Where there is a GPU, the cases also run on it.
test-gpu-wheel:
	$(MAKE) test-paddle PADDLE_PACKAGE=paddlepaddle-gpu PADDLE=2.6.2 \
		ARGS="tests/kernels tests/paddle_api tests/gpu/test_gpu_wheel.py $(ARGS)"

# Prints the path of a Python whose paddlepaddle-gpu has two GPUs, in host memory.
simulated-gpu:
	$(MAKE) -s $(GPU_VENV)/ready PADDLE_PACKAGE=paddlepaddle-gpu PADDLE=2.6.2
	$(GPU_VENV)/bin/python tests/native/simulated_gpu/build.py

test-simulated-gpu: simulated-gpu
	build/simulated_gpu/python $(PYTEST) $(or $(TESTS),$(UNDER_PADDLE)) $(ARGS)

# Paddle's own tests, from a checkout: make test-paddle-suite CHECKOUT=../Paddle
test-paddle-suite: build
	$(VENV)/bin/python tests/paddle_suite/run.py "$(CHECKOUT)" $(ARGS)

# Random programs beside PyTorch, which gets an environment of its own.
test-against-torch: build $(TORCH)/ready
	SAFEOPS_TEST_TORCH=$(abspath $(TORCH))/bin/python $(VENV)/bin/python $(PYTEST) -s \
		tests/training/test_against_torch.py

test-detection: $(DETECTION)/ready
	$(DETECTION)/bin/python $(PYTEST) tests/detection

lint: $(TOOLS)/ready
	$(TOOLS)/bin/ruff check .
	$(TOOLS)/bin/ruff format --check .
	$(TOOLS)/bin/mypy
	$(TOOLS)/bin/clang-format --dry-run --Werror $(CXX_FILES)

format: $(TOOLS)/ready
	$(TOOLS)/bin/ruff check --fix-only .
	$(TOOLS)/bin/ruff format .
	$(TOOLS)/bin/clang-format -i $(CXX_FILES)

clean:
	rm -rf .venvs build dist python/*.egg-info

$(VENV)/ready: pyproject.toml $(EXTRAS)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q $(PADDLE_PACKAGE)==$(PADDLE)
	$(call install_checkout,$(VENV)) $(WITH_EXTRAS)
	touch $@

$(TOOLS)/ready: tests/requirements-tools.txt
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install -q -r $<
	touch $@

$(TORCH)/ready:
	$(PYTHON) -m venv $(TORCH)
	$(TORCH)/bin/pip install -q --no-compile torch==2.13.0 numpy
	touch $@

$(ARM)/ready: $(TOOLS)/ready
	tests/native/aarch64_python.sh $(ARM) $(TOOLS)/bin/pip
	touch $@

# paddledet's own requirements no longer resolve, so the ones it imports are listed instead.
$(DETECTION)/ready: pyproject.toml tests/detection/requirements.txt
	$(PYTHON) -m venv $(DETECTION)
	$(DETECTION)/bin/pip install -q -r tests/detection/requirements.txt
	$(call install_checkout,$(DETECTION))
	$(DETECTION)/bin/pip install -q --no-deps paddledet==2.6.0
	touch $@
