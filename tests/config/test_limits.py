import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import rlpipe
from rlpipe.config import limits
from support.commands import HEADER, experiment, files, refusal, shown
from support.processes import shell
from support.sweeps import sweep_file
from support.training import tiny


def in_kwargs(lines):
    return f"{HEADER}env:\n  kwargs:\n" + "".join(f"    {line}\n" for line in lines)


def tenfold(first, each, mark=""):
    """Nine values, each of which is ten times the one before."""
    later = (f"v{n}: {mark.format(n)} {each(n - 1)}" for n in range(1, 10))
    return in_kwargs([f"v0: {mark.format(0)} {first}", *later])


FILES = {
    "aliases": (tenfold("[1]", lambda n: f"[{f'*a{n},' * 10}]", "&a{}"), "100,000 values"),
    "merges": (tenfold("{a: 1}", lambda n: f"{{<<: [{f'*a{n},' * 10}]}}", "&a{}"), "100,000 val"),
    "long text": (in_kwargs([f"a: &a {'x' * 9000}", f"b: [{'*a,' * 900}]"]), "2,000,000 char"),
    "references": (tenfold("x", lambda n: f"${{env.kwargs.v{n}}}" * 10), "100,000 values"),
    "relative references": (tenfold("x", lambda n: f"${{.v{n}}}" * 10), "100,000 values"),
    "itself": (in_kwargs(["a: &a [1, {b: *a}]"]), "&a holds itself"),
    "nested": (in_kwargs([f"a: {'[' * 1000}{']' * 1000}"]), "32 levels"),
    "nested by aliases": (
        in_kwargs(["v0: &a0 1", *(f"v{n}: &a{n} [*a{n - 1}]" for n in range(1, 99))]),
        "32 levels",
    ),
    "nested references": (in_kwargs([f"a: {'${' * 1000}b{'}' * 1000}"]), "32 levels"),
    "large": (HEADER + "# a comment\n" * 200_000, "2,000,000 characters"),
}
OVERRIDES = {
    "agent.hidden=[1000000,1000000]": "65,536",
    "agent.hidden=[65536,65536,65536,65536,65536,65536]": "does not fit in memory",
    f"agent.hidden=[{'1,' * 300}1]": "256 entries",
    "agent.convolutions=[[65537,3,1]]": "65,536",
    "agent=rainbow agent.atom_size=65537": "65,536",
    "train.batch_size=1e9": "10,000,000",
    "train.batch_size=1e7 agent.hidden=[4096,4096]": "does not fit in memory",
    "replay.capacity=1e12 train.steps=1e12": "does not fit in memory",
    "train.gradient_steps=1e9": "10,000,000",
    "agent=ppo agent.epochs=1e9": "10,000,000",
    "agent.n_step=1e9": "10,000,000",
    "train.steps=1e30": "1,000,000,000,000,000,000",
    "train.episodes=1e30": "1,000,000,000,000,000,000",
    "checkpoint.every=1e30": "1,000,000,000,000,000,000",
    "env.num_envs=1025": "1024",
    "threads=1025": "1024",
    "env.num_envs=200 env.subprocess=true env.processes=129": "128",
    "agent=async_q agent.num_workers=129": "128",
    f"run.name={'a' * 251}": "250 characters",
    f"tracking.experiment={'a' * 251}": "250 characters",
    f"publish.model_name={'a' * 251}": "250 characters",
    "gate.episodes=1e12": "10,000,000",
    "eval.episodes=1e12": "10,000,000",
    f"run.dir={'a' * 300}": "255 bytes",
    f"run.dir={'é' * 130}": "255 bytes",
    f"run.dir={'a/' * 2000}": "3,000 bytes",
    f"weights.dir={'a' * 300}": "255 bytes",
    f"weights.dir={'a/' * 2000}": "3,000 bytes",
    f"+env.kwargs.a=[{'1,' * 100_001}1]": "100,000 values",
    f"+env.kwargs.a={'x' * 2_000_001}": "2,000,000 characters",
    "seed=shuffle(range(100000000))": "10,000 values",
    "seed=sort(range(0,1,1e-9))": "10,000 values",
    f"+env.kwargs.a={'[' * 1000}{']' * 1000}": "32 levels",
    f"+env.kwargs{'.a' * 1000}=1": "32 levels",
    f"+env.kwargs.a={'${' * 1000}b{'}' * 1000}": "32 levels",
}
GRIDS = {
    "--jobs 129 seed=1,2": "128",
    "seed=range(101) train.steps=range(100,200)": "10,000 jobs",
    "seed=range(10000) train.steps=range(1,10000) eval.every=range(10000)": "10,000 jobs",
}
SWEEPS = {
    "trials=1e12": "10,000,000",
    "seeds=1001": "1000",
    "confirm.seeds=1001": "1000",
    "rungs=101": "100",
    "workers=4097": "4096",
    f"dir={'a' * 300}": "255 bytes",
    f"dir={'a/' * 2000}": "3,000 bytes",
    f"base={'[' * 1000}{']' * 1000}": "32 levels",
}
CAPPED = """
import json, pathlib
from support.commands import call
print(json.dumps([call(*own) for own in json.loads(pathlib.Path("commands.json").read_text())]))
"""


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit_is_refused_with_the_limit(name):
    content, limit = FILES[name]
    assert limit in refusal("train", *experiment(content))


@pytest.mark.parametrize("name", ["aliases", "itself", "nested", "large"])
def test_so_is_a_sweeps_file(name):
    content, limit = FILES[name]
    Path("sweep.yaml").write_text(content)
    assert limit in refusal("sweep", "sweep.yaml")


@pytest.mark.parametrize("override", OVERRIDES, ids=lambda line: line[:30])
def test_an_override_past_a_limit_is_refused_with_the_limit(override):
    message = refusal("train", *tiny(*override.split()))
    assert OVERRIDES[override] in message
    assert len(message) < 400


@pytest.mark.parametrize("arguments", GRIDS)
def test_a_grid_has_limits(arguments):
    assert GRIDS[arguments] in refusal("train", "-m", *arguments.split())


@pytest.mark.parametrize("override", SWEEPS, ids=lambda line: line[:30])
def test_a_sweeps_own_keys_have_limits(override):
    assert SWEEPS[override] in refusal("sweep", sweep_file(), override)


@pytest.mark.parametrize("verb", ["resume", "eval", "sweep", "init", "compare", "sync", "clean"])
def test_a_name_that_no_file_can_have_is_bad_input(verb):
    refusal(verb, "a" * 300)


def test_pythons_own_values_have_the_limits_too():
    loop = {}
    loop["a"] = loop
    for value in loop, range(10**12), np.broadcast_to(0, 10**12):
        with pytest.raises(rlpipe.ConfigError, match="the limit of"):
            rlpipe.train({"env.kwargs.data": value})


def test_what_users_really_bring_is_far_within_the_limits():
    grid = yaml.safe_dump([[0, 1] * 10] * 20, default_flow_style=True, width=10**6).strip()
    lines = [f"grid: &grid {grid}", "again: *grid", "copy: ${.grid}", f"deep: {'[' * 20}{']' * 20}"]
    kwargs = shown(*experiment(in_kwargs(lines)))["env"]["kwargs"]
    assert kwargs["grid"] == kwargs["again"] == kwargs["copy"] == [[0, 1] * 10] * 20


def test_the_deepest_nesting_that_is_allowed_can_be_read():
    levels = limits.MAX_DEPTH - 3  # under the document, `env` and `kwargs`
    deep = "{a: " * levels + "1" + "}" * levels
    assert shown(*experiment(in_kwargs([f"deep: {deep}"])))["env"]["kwargs"]["deep"]["a"]


@pytest.mark.slow
def test_each_is_refused_under_a_cap_on_memory_and_time():
    cases = [(["train", *tiny(*own.split())], limit) for own, limit in OVERRIDES.items()]
    cases += [(["train", "-m", *own.split()], limit) for own, limit in GRIDS.items()]
    cases += [(["sweep", sweep_file(), own], limit) for own, limit in SWEEPS.items()]
    for number, (name, (content, limit)) in enumerate(FILES.items()):
        cases.append((["train", *experiment(content, f"exp/file{number}.yaml")], limit))
        if "references" not in name:  # a sweep's file leaves those as they are
            cases.append((["sweep", f"conf/exp/file{number}.yaml"], limit))
    Path("commands.json").write_text(json.dumps([command for command, _ in cases]))
    before = files()
    done = shell(f"ulimit -v 3000000 -t 60; {shlex.join([sys.executable, '-B', '-c', CAPPED])}")
    assert (done.returncode, files()) == (0, before), done.stderr
    for (_, limit), (code, _, message) in zip(cases, json.loads(done.stdout), strict=True):
        assert (code, limit in message) == (2, True), message
