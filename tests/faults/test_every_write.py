"""That `make chaos` can fail. CI runs a sample of its faults, with `make chaos-short`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
WITHOUT_ONE_RENAME = """
import sys
from chaos import scenarios, writes
from rlpipe.core import files

name, atomic = sys.argv[1], files.atomic_write

def write(path):
    if not path.name.startswith(name):
        return atomic(path)
    path.parent.mkdir(exist_ok=True)
    return path.open("wb")

files.atomic_write = write
scenarios.SCENARIOS["own"] = scenarios.SCENARIOS["weights/next"]._replace(only=f"/{name}")
writes.try_scenario("own", seed=0, sample=None, folder=None)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("run.json", "run.json cannot be read"),
        ("step-", "Warning: Cannot use step-"),
        ("shared", "weights/shared: "),
    ],
)
def test_it_notices_a_file_that_is_written_in_place(name, damage):
    path = os.pathsep.join([str(ROOT), str(ROOT / "benchmarks")])
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_ONE_RENAME, name],
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "and not through rlpipe.core.disk" in done.stdout
    assert "FAILED torn: write" in done.stdout
    assert damage in done.stdout
