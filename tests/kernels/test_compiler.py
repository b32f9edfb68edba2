import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import rlpipe
from rlpipe.agents.agent import Agent
from support.training import tiny, train

ANNOUNCEMENT = "Compiling the fused kernels"
SMALL_KERNEL = """
import numpy as np
from rlpipe.kernels.adam import move_toward
target = np.zeros(16, np.float32)
move_toward(target, np.ones(16, np.float32), 0.25)
print(target[0])
"""


@pytest.fixture
def installation(tmp_path, monkeypatch):
    """A copy of the package that has never compiled."""
    copy = tmp_path / "site" / "rlpipe"
    shutil.copytree(
        Path(rlpipe.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setenv("PYTHONPATH", str(copy.parent), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    return copy


def start():
    command = [sys.executable, "-c", SMALL_KERNEL]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def output(process):
    text = process.communicate()[0]
    assert text.endswith("0.25\n")
    return text


@pytest.mark.slow
def test_several_first_runs_compile_each_function_once_until_any_kernel_changes(
    installation, monkeypatch
):
    monkeypatch.setenv("NUMBA_DEBUG_CACHE", "1")  # Numba then names each file that it saves
    first_runs = [start() for _ in range(3)]
    # The lock is taken for each function, so the runs may share the work between them.
    printed = "".join(output(process) for process in first_runs)
    compiled = re.findall(r"data saved to .*/([\w.]+)-", printed)
    assert "adam.move_toward" in compiled
    assert sorted(compiled) == sorted(set(compiled))
    with (installation / "kernels" / "product.py").open("a") as other_file:
        other_file.write("# edited\n")
    assert ANNOUNCEMENT in output(start())


@pytest.mark.slow
def test_a_read_only_installation_caches_in_the_users_folder(installation, tmp_path):
    (installation / "kernels" / "__pycache__").touch()  # blocks root too, unlike permissions
    assert [ANNOUNCEMENT in output(start()) for _ in range(2)] == [True, False]
    (tmp_path / "cache").rename("elsewhere")
    (tmp_path / "cache").touch()
    assert "Set NUMBA_CACHE_DIR" in output(start())


def test_auto_takes_fused_says_why_and_never_imports_torch():
    script = (
        f"import rlpipe, sys; result = rlpipe.train({tiny()}); "
        "print(result.backend, result.backend_reason, 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.endswith("fused it covers dqn with MLPs on a CPU False\n")


def test_compiling_is_not_counted_as_training(monkeypatch):
    # A day passes on the clock, so that the test does not depend on the machine's speed.
    days, monotonic = [], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 86_400 * len(days))
    monkeypatch.setattr(Agent, "compile_kernels", lambda *_: days.append(1))
    assert 0 < train("backend=fused").summary.total_time < 86_400 * len(days)


def test_fused_on_a_gpu_is_refused():
    with pytest.raises(rlpipe.ConfigError, match="backend=fused runs on a CPU only"):
        train("backend=fused", "device=cuda")
