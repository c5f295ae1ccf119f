# Each target sets up what it needs. Choose another Paddle with, for example, `make test PADDLE=2.6.2`.
PYTHON ?= python3
PADDLE ?= 3.3.1
PADDLE_PACKAGE ?= paddlepaddle

VENV := .venvs/$(PADDLE_PACKAGE)-$(PADDLE)
TOOLS := .venvs/tools
DETECTION := .venvs/detection
PYTEST := -m pytest -q
CXX_FILES = $(shell find custom_ops tests examples -name '*.h' -o -name '*.cc' -o -name '*.cu' -o -name '*.cuh')

# Python is not built with AddressSanitizer, so its runtime, and the C++ one it hooks, load first.
SANITIZED = LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1

export PATH := $(if $(wildcard /usr/lib/ccache),/usr/lib/ccache:)$(PATH)

.PHONY: build demo bench test test-paddle test-native test-detection lint format clean

build: $(VENV)/ready
	$(VENV)/bin/python -m paddle_safeops build

demo: build
	$(VENV)/bin/python examples/demo.py

bench: build
	$(VENV)/bin/python benchmarks/run.py $(ARGS)

test: test-paddle test-native

test-paddle: build
	$(VENV)/bin/python $(PYTEST) $(ARGS)

# The kernels without Paddle, under sanitizers.
test-native: $(TOOLS)/ready
	$(TOOLS)/bin/python tests/native/build.py cpu
	$(SANITIZED) $(TOOLS)/bin/python $(PYTEST) --capture=sys tests/kernels --backend=cpu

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

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q $(PADDLE_PACKAGE)==$(PADDLE) -e '.[test]'
	touch $@

$(TOOLS)/ready: tests/requirements-tools.txt
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install -q -r $<
	touch $@

# paddledet's own requirements no longer resolve, so the ones it imports are listed instead.
$(DETECTION)/ready: pyproject.toml tests/detection/requirements.txt
	$(PYTHON) -m venv $(DETECTION)
	$(DETECTION)/bin/pip install -q -r tests/detection/requirements.txt -e '.[test]'
	$(DETECTION)/bin/pip install -q --no-deps paddledet==2.6.0
	touch $@
