import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import result_in

ROOT = Path(__file__).parents[1]
# An editable install would otherwise supply whatever the wheel lacks.
TRAIN = """
import sys
sys.meta_path[:] = [f for f in sys.meta_path if "editable" not in getattr(f, "__module__", "")]
from rlpipe.cli.main import main
code = main(sys.argv[1:])
for name, module in sys.modules.items():
    assert name.partition(".")[0] != "rlpipe" or "/installed/" in module.__file__, module
sys.exit(code)
"""


def python(*arguments, **options):
    subprocess.run([sys.executable, *arguments], check=True, **options)


@pytest.mark.slow
def test_a_built_wheel_trains_outside_the_checkout():
    # Built from a copy, since setuptools leaves its build folder in the source.
    for name in ("rlpipe", "conf", "sweeps"):
        shutil.copytree(ROOT / name, f"source/{name}", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    python("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", "./source")
    python("-m", "pip", "install", "--no-deps", "--target", "installed", *Path().glob("*.whl"))

    def modules(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.py")}

    assert modules(Path("source/rlpipe")) < modules(Path("installed/rlpipe"))
    assert Path("installed/rlpipe/sweeps/quick.yaml").exists()
    overrides = ["+exp=cartpole_dqn", "train.steps=300", "gate.min_return=0", "run.dir=run"]
    environment = {**os.environ, "PYTHONPATH": str(Path("installed").resolve())}
    python("-c", TRAIN, "train", *overrides, env=environment)
    assert (result_in("run")["totalTransitions"], result_in("run")["synced"]) == (300, True)
