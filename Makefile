# Every target installs what it needs in .venv.
PYTHON ?= $(firstword $(foreach name,python$(file <.python-version) python3 python3.15,$(shell \
	$(name) -c 'import sys; sys.version_info >= (3, 14) and print("$(name)")' 2>/dev/null)))
VENV ?= .venv
BIN = $(VENV)/bin
export GLUONSEG_DATA ?= $(abspath $(wildcard ../shared/data))

.PHONY: demo test lint docs peers bench bench-accuracy bench-gpu bench-models

demo: $(VENV)/.installed
	$(BIN)/gluonseg demo $(ARGS)

test: $(VENV)/.installed-test
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-docs
	PATH="$(abspath $(BIN)):$$PATH" sphinx-build -W --keep-going -b html docs docs/_build/html

# The oracles of the tests and the baselines of benchmarks/.
peers: $(VENV)/.installed-peers

bench: peers
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.streaming

bench-accuracy: peers
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

bench-gpu: peers
	$(BIN)/python -m benchmarks.gpu $(ARGS)

bench-models: $(VENV)/.installed
	$(BIN)/python -m benchmarks.models $(ARGS)

$(VENV)/.installed: pyproject.toml setup.py setup_mxnet.py
	$(if $(PYTHON),,$(error gluonseg needs Python 3.14 or later. Name one with PYTHON=/path/to/python))
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

# These packages' own requirements would install a second build of OpenCV, an older NumPy, and telemetry.
$(VENV)/.installed-peers: $(VENV)/.installed-test benchmarks/peers.txt
	$(BIN)/pip install --quiet --requirement benchmarks/peers.txt
	$(BIN)/pip install --quiet --no-deps gluoncv==0.10.5.post0 openvino ultralytics
	touch $@
