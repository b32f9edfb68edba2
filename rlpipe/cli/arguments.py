"""Each verb's summary and arguments. `verbs.run_NAME` does its work."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

_EXIT_CODES = """exit codes:
  0 finished, and the gate passed or had no threshold   3 the gate did not pass
  1 crashed                                             4 diverged
  2 bad config or input                                75 interrupted, and saved"""

_OF_POLICIES = "run the code that a baseline or a policy file names or holds"


def _run(parser: ArgumentParser, more: str = "") -> None:
    parser.add_argument("run", metavar="RUN", help=f"a run folder, or an MLflow run id{more}")


def _overrides(parser: ArgumentParser, example: str = "tracking.uri=sqlite:///other.db") -> None:
    text = f"such as {example}"
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value", help=text)


def _trust_code(parser: ArgumentParser, text: str = "run the code that its config names") -> None:
    parser.add_argument("--trust-code", action="store_true", help=text)


def _config_dir(parser: ArgumentParser) -> None:
    parser.add_argument("--config-dir", "-cd", metavar="DIR", help="also use DIR/exp/*.yaml")


def _train(parser: ArgumentParser) -> None:
    parser.epilog = _EXIT_CODES
    _overrides(parser, "+exp=cartpole_dqn seed=1. `--cfg job` shows every key")
    _config_dir(parser)
    _trust_code(parser, _OF_POLICIES)
    add = parser.add_argument
    add("--multirun", "-m", action="store_true", help="run every combination, as in seed=1,2")
    add("--jobs", metavar="N", type=int, help="with -m, train N runs at a time on this machine")
    add("--cfg", "-c", choices=("job", "hydra", "all"), help="print the config, and stop")
    add("--package", "-p", metavar="KEY", help="with --cfg, print only this part")
    add("--resolve", action="store_true", help="as in Hydra, though --cfg always resolves")


def _check(parser: ArgumentParser) -> None:
    _overrides(parser, "env.id=shop:Shop-v0 agent=ppo, or any override for train")
    _config_dir(parser)
    _trust_code(parser, _OF_POLICIES)


def _resume(parser: ArgumentParser) -> None:
    parser.epilog = _EXIT_CODES
    _run(parser)
    _overrides(parser, "train.steps=200000")
    _trust_code(parser)


def _policy(parser: ArgumentParser, example: str) -> None:
    forms = (
        "a run folder or id, a best-*.npz, models:/NAME@ALIAS, FILE.onnx, an SB3 FILE.zip, "
        "a function as module:name, or random"
    )
    parser.add_argument("run", metavar="POLICY", help=forms)
    _overrides(parser, f"{example}. A policy that is not a run's needs env.id or +exp")
    _config_dir(parser)
    _trust_code(parser)


def _eval(parser: ArgumentParser) -> None:
    parser.epilog = _EXIT_CODES
    _policy(parser, "gate.min_return=450 +env.kwargs.g=12")


def _play(parser: ArgumentParser) -> None:
    _policy(parser, "seed=3, for another episode")
    parser.add_argument("--out", metavar="FILE", type=Path, help="write a GIF, and open no window")


def _init(parser: ArgumentParser) -> None:
    parser.add_argument("dir", metavar="DIR", type=Path, help="the project's folder")


def _sweep(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        metavar="FILE",
        help="a sweep file, the name of one that `list` shows, or +exp=NAME for the standard space",
    )
    _overrides(parser, "max_seconds=600 workers=4, or any override for train")
    _config_dir(parser)
    _trust_code(parser, _OF_POLICIES)


def _runs(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("dir", metavar="DIR", nargs="?", help="a run, or a folder to search. Default: runs")
    add("--json", action="store_true", help="print JSON")


def _compare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="GROUP", help="a folder of runs, or an MLflow experiment. More may follow")
    _overrides(parser)
    by = "split the runs by a config key, such as agent.step_size"
    add("--by", metavar="KEY", action="append", default=[], help=by)
    add("--metric", metavar="NAME", default="return", help="compare by this task metric")
    goal = "whether lower or higher is better. Default: as the runs' configs say, or else max"
    add("--goal", choices=("min", "max"), type=str.lower, help=goal)
    add("--json", action="store_true", help="print JSON")
    add("--report", metavar="FILE", type=Path, help="also write an HTML page")


def _export(parser: ArgumentParser) -> None:
    _run(parser)
    _overrides(parser)
    formats = "default: sb3 for a .zip, and otherwise onnx"
    parser.add_argument("--format", choices=("onnx", "sb3"), type=str.lower, help=formats)
    parser.add_argument("--out", metavar="FILE", type=Path, required=True)
    _trust_code(parser)


def _import_zoo(parser: ArgumentParser) -> None:
    add = parser.add_argument
    parser.epilog = (
        "Save what it prints as DIR/exp/NAME.yaml, for: train --config-dir DIR +exp=NAME"
    )
    add("file", metavar="FILE", type=Path, help="such as RL Zoo's hyperparams/ppo.yml")
    add("env_id", metavar="ENV_ID", help="such as CartPole-v1")
    add("--algo", metavar="NAME", required=True, help="dqn, ppo, sac, tqc, td3 or ddpg")
    add("--sb3", action="store_true", help="for trainer=sb3, which has more algorithms")


def _sync(parser: ArgumentParser) -> None:
    _run(parser, ". More may follow")
    _overrides(parser)


def _clean(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("dir", metavar="DIR", help="a run, or a folder to search")
    add("--yes", action="store_true", help="delete their checkpoints and replay buffers")


def _ui(parser: ArgumentParser) -> None:
    _overrides(parser)
    parser.add_argument("--port", type=int, default=5000, help="default: 5000")


# Each verb's summary, and the function that adds its arguments.
VERBS: dict[str, tuple[str, Callable[[ArgumentParser], None]]] = {
    "init": ("Make a project to start from.", _init),
    "train": ("Train, evaluate, stop early and gate.", _train),
    "check": (
        "Try an environment with its wrappers and agent, and say what would go wrong.",
        _check,
    ),
    "resume": ("Continue a run from its stored config.", _resume),
    "eval": ("Gate a policy, and print the gate as JSON.", _eval),
    "play": ("Show a policy playing one episode, or write a clip of it.", _play),
    "sweep": ("Run or continue an Optuna study.", _sweep),
    "runs": ("List runs, with their status, steps and verdict.", _runs),
    "compare": ("Compare groups of runs, with statistics over seeds.", _compare),
    "export": ("Write a policy as an ONNX model, or as an SB3 .zip.", _export),
    "import-zoo": ("Print an entry of RL Zoo's hyperparameters as an experiment.", _import_zoo),
    "sync": ("Send MLflow whatever it has not yet received.", _sync),
    "clean": ("Say what space finished runs can give up, and with --yes free it.", _clean),
    "ui": ("Open MLflow's UI, on loopback.", _ui),
    "list": ("List the experiments, agents, extensions and sweeps.", _config_dir),
}
