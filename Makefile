PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
INSTALLED := .venv/.installed

.PHONY: install train test test-slow lint ui bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP_INSTALL) --editable '.[dev,box2d,launchers,mujoco,postgres]'
	touch $@

train: $(INSTALLED)
	$(BIN)/python -m rlpipe train +exp=cartpole_dqn $(ARGS)

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 -m 'not slow' $(ARGS)

test-slow: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 -m slow $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

ui: $(INSTALLED)
	$(BIN)/python -m rlpipe ui $(ARGS)

bench: $(INSTALLED)
	$(PIP_INSTALL) --editable '.[bench]'
	$(BIN)/python benchmarks/speed.py $(ARGS)
	$(BIN)/python benchmarks/overheads.py
