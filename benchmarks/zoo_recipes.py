"""Imported recipes against RL Zoo's own runs of them: zoo_recipes.py ZOO_PYTHON [ENV ...].

Both are scored by their final weights, on the same episodes. Results are kept in runs/bench-zoo,
so a repeated command goes on.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

import rlpipe
from rlpipe.analysis.comparison import judge

ROOT = Path("runs/bench-zoo")
SEEDS, EPISODES = range(6001, 6005), 100
RECIPES = {"CartPole-v1": "ppo", "Acrobot-v1": "dqn", "Pendulum-v1": "td3"}


def output(*command: str | Path, folder: Path) -> str:
    return subprocess.check_output(command, cwd=folder, text=True, stderr=subprocess.STDOUT)


def train_in_the_zoo(zoo_python: str, env: str, seed: int, folder: Path) -> Path:
    options = f"--algo {RECIPES[env]} --env {env} --seed {seed} --eval-freq -1 --num-threads 1"
    output(zoo_python, "-m", "rl_zoo3.train", *options.split(), folder=folder)
    return next(folder.glob(f"logs/*/*/{env}.zip"))


def train_imported(zoo_python: str, env: str, seed: int, folder: Path) -> Path:
    find = "import importlib.util as u; print(u.find_spec('rl_zoo3').origin)"
    package = Path(output(zoo_python, "-c", find, folder=folder).strip()).parent
    recipes, command = package / f"hyperparams/{RECIPES[env]}.yml", [sys.executable, "-m", "rlpipe"]
    (folder / "exp").mkdir()
    with (folder / "exp/imported.yaml").open("w") as experiment:
        arguments = ["import-zoo", str(recipes), env, "--algo", RECIPES[env]]
        subprocess.run([*command, *arguments], stdout=experiment, check=True)
    options = f"+exp=imported seed={seed} run.dir=run eval.every=0 gate.episodes=0"
    output(*command, "train", "--config-dir", ".", *options.split(), folder=folder)
    return folder / "run"


def scores(zoo_python: str, env: str, seed: int) -> dict[str, float]:
    if not (stored := ROOT / f"{env}-{seed}.json").exists():
        gate = {"env.id": env, "seed": seed, "gate.episodes": EPISODES}
        means = {}
        for name, train in (("imported", train_imported), ("zoo", train_in_the_zoo)):
            with tempfile.TemporaryDirectory() as folder:
                policy = str(train(zoo_python, env, seed, Path(folder)))
                means[name] = rlpipe.evaluate(policy, gate, trust_code=True).mean
        stored.write_text(json.dumps(means))
    return json.loads(stored.read_text())


def main(zoo_python: str, envs: list[str]) -> None:
    ROOT.mkdir(parents=True, exist_ok=True)
    print("| Recipe | Imported | RL Zoo | Verdict |")
    for env in envs:
        runs = [scores(zoo_python, env, seed) for seed in SEEDS]
        ours, theirs = ([run[name] for run in runs] for name in ("imported", "zoo"))
        cells = [f"{fmean(own):.1f} ({min(own):.1f} to {max(own):.1f})" for own in (ours, theirs)]
        verdict = "{verdict}, p = {pValue:.2g}".format(**judge([ours], [theirs]))
        print(f"| {RECIPES[env]}, {env} | {' | '.join(cells)} | {verdict} |", flush=True)


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).absolute()), sys.argv[2:] or list(RECIPES))
