import subprocess
import sys

import pytest

WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1].split()))
from rlpipe.cli.main import main
sys.exit(main(["train", *sys.argv[2].split()]))
"""


@pytest.mark.parametrize(
    ("extra", "modules", "arguments"),
    [
        ("atari", "ale_py", "env.id=ALE/Pong-v5"),
        ("minatar", "minatar", "env.id=MinAtar/Breakout-v1"),
        ("video", "pygame", "eval.video=true"),
        ("box2d", "Box2D", "env.id=LunarLander-v3"),
        ("mujoco", "mujoco", "env.id=Hopper-v5 agent=sac"),
        ("postgres", "psycopg psycopg2", "tracking.uri=postgresql://127.0.0.1:9/db"),
        ("launchers", "hydra_plugins", "-m hydra/launcher=joblib"),
    ],
)
@pytest.mark.slow
def test_a_missing_extra_is_named_with_its_install_command(extra, modules, arguments):
    command = [sys.executable, "-c", WITHOUT, modules, arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert f'pip install ".[{extra}]"' in done.stderr
