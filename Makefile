PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
CHAOS := PYTHONPATH=benchmarks $(BIN)/python -m chaos
INSTALLED := .venv/.installed
ZOO := .venv/zoo/bin/python
EXTRAS := dev,atari,dashboard,dask,box2d,launchers,minatar,minigrid,mujoco,popgym,postgres,sb3,video
LOWEST ?= .venv/lowest
LOWEST_TORCH ?= 2.13.0

.PHONY: install train test test-slow test-lowest lint sweep ui results bench bench-auto bench-zoo bench-mujoco bench-sweep bench-compare bench-extensions chaos chaos-short

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP_INSTALL) --editable '.[$(EXTRAS)]'
	touch $@

train: $(INSTALLED)
	$(BIN)/python -m rlpipe train +exp=cartpole_dqn $(ARGS)

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 -m 'not slow' $(ARGS)

test-slow: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 -m slow $(ARGS)

test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/python -m pytest -m 'not slow' $(ARGS)

# Each `>=` of pyproject.toml becomes `==`, but for torch, whose older wheels bring gigabytes of CUDA.
$(LOWEST)/.installed: pyproject.toml
	test -x $(LOWEST)/bin/python || $(PYTHON) -m venv $(LOWEST)
	sed -n '/^dependencies/,/^dev =/p' pyproject.toml | grep -o '[a-z][^" ]*>=[0-9.]*' \
		| sed 's/\[.*\]//; s/>=/==/; s/^torch==.*/torch==$(LOWEST_TORCH)/' > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/lowest.txt --editable '.[$(EXTRAS)]'
	touch $@

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

sweep: $(INSTALLED)
	$(BIN)/python -m rlpipe sweep sweeps/quick.yaml $(ARGS)

ui: $(INSTALLED)
	$(BIN)/python -m rlpipe ui $(ARGS)

# RL Zoo gets an environment of its own, since it needs an older Pillow.
.venv/zoo/.installed:
	test -x $(ZOO) || $(PYTHON) -m venv .venv/zoo
	$(ZOO) -m pip install --quiet rl_zoo3==2.9.2 torch==2.13.0 'gymnasium[box2d]==1.4.0'
	touch $@

results: $(INSTALLED) .venv/zoo/.installed
	$(BIN)/python benchmarks/results.py $(ZOO) $(ARGS)

bench: $(INSTALLED)
	$(PIP_INSTALL) --editable '.[bench]'
	$(BIN)/python benchmarks/speed.py $(ARGS)
	$(BIN)/python benchmarks/many_environments.py
	$(BIN)/python benchmarks/overheads.py
	$(BIN)/python benchmarks/threads.py
	$(BIN)/python benchmarks/several_runs.py
	$(BIN)/python benchmarks/workers.py
	$(BIN)/python benchmarks/priorities.py
	$(BIN)/python benchmarks/check_costs.py
	$(BIN)/python benchmarks/sb3_overhead.py
	$(BIN)/python benchmarks/contrib_speed.py
	$(BIN)/python benchmarks/growth.py

chaos: $(INSTALLED)
	$(CHAOS).writes $(ARGS)
	$(CHAOS).kills $(ARGS)

chaos-short: $(INSTALLED)
	$(CHAOS).writes --afresh --sample 2 'train/*' 'track/*' '*/builtin' 'resume*' 'weights/*' 'extend*' 'sweep/no file'
	$(CHAOS).kills --afresh --kills 3 --cases LunarLander-v3/torch Hopper-v5/fused
	$(CHAOS).kills --afresh --kills 2 --cases vector/ppo subprocesses rainbow frames shared_encoder

bench-sweep: $(INSTALLED)
	$(BIN)/python benchmarks/sweep_errors.py
	$(BIN)/python benchmarks/sweep_costs.py
	$(BIN)/python benchmarks/sweep_winners.py

bench-auto: $(INSTALLED)
	$(PIP_INSTALL) --editable '.[bench]'
	$(BIN)/python benchmarks/auto_held_out.py
	$(BIN)/python benchmarks/auto_scales.py

bench-zoo: $(INSTALLED) .venv/zoo/.installed
	$(BIN)/python benchmarks/zoo_recipes.py $(ZOO) $(ARGS)

bench-mujoco: $(INSTALLED)
	$(BIN)/python benchmarks/mujoco_presets.py $(ARGS)

bench-compare: $(INSTALLED)
	$(BIN)/python benchmarks/compare_errors.py
	$(BIN)/python benchmarks/compare_costs.py

bench-extensions: $(INSTALLED)
	PYTHONPATH=benchmarks $(BIN)/python -m extension_gains $(ARGS)
	PYTHONPATH=benchmarks $(BIN)/python -m extension_gains --ordinary $(ARGS)
