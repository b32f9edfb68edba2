import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rlpipe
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
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_trains_outside_the_checkout(origin):
    # Built from a copy, since setuptools leaves its build folder in the source.
    for name in ("rlpipe", "conf", "sweeps"):
        shutil.copytree(ROOT / name, f"source/{name}", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    alone = ("--no-deps", "--no-build-isolation", "--no-index")
    if origin == "wheel":
        python("-m", "pip", "wheel", *alone, "./source")
        (package,) = Path().glob(f"rlpipe-{rlpipe.__version__}-*.whl")
    else:
        shutil.copy(ROOT / ".gitignore", "source")
        git = ["git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add all"]):
            subprocess.run([*git, *command], check=True)
        package = f"git+{Path('source').resolve().as_uri()}"
    python("-m", "pip", "install", *alone, "--target", "installed", package)

    def modules(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.py")}

    assert modules(Path("source/rlpipe")) < modules(Path("installed/rlpipe"))
    assert Path("installed/rlpipe/sweeps/quick.yaml").exists()
    overrides = ["+exp=cartpole_dqn", "train.steps=300", "gate.min_return=0", "run.dir=run"]
    environment = {**os.environ, "PYTHONPATH": str(Path("installed").resolve())}
    python("-c", TRAIN, "train", *overrides, env=environment)
    assert (result_in("run")["totalTransitions"], result_in("run")["synced"]) == (300, True)
