"""Parses the command line, and imports only what the chosen verb needs."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from rlpipe import __version__
from rlpipe.core.errors import Exit, suggest
from rlpipe.core.interrupts import catching_signals

_VERBS = {
    "train": "Train, evaluate, stop early and gate.",
    "check": "Try an environment with its wrappers and agent, and say what would go wrong.",
    "resume": "Continue a run from its stored config.",
    "eval": "Gate a stored policy again, and print the gate as JSON.",
    "sweep": "Run or continue an Optuna study.",
    "compare": "Compare groups of runs, with statistics over seeds.",
    "export": "Write a policy as an ONNX model, which needs nothing from rlpipe.",
    "sync": "Send MLflow whatever it has not yet received.",
    "ui": "Open MLflow's UI, on loopback.",
    "list": "List the experiments, agents, extensions and sweeps.",
}
_EXIT_CODES = """exit codes:
  0 finished, and the gate passed or had no threshold   3 the gate did not pass
  1 crashed                                             4 diverged
  2 bad config or input                                75 interrupted, and saved"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(Exit.BAD_INPUT, f"rlpipe: {message} (see {self.prog} --help)\n")


def _verb_parser(verb: str) -> _Parser:
    parser = _Parser(
        f"rlpipe {verb}",
        description=_VERBS[verb],
        epilog=_EXIT_CODES if verb in ("train", "resume", "eval") else None,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    if verb in ("resume", "eval", "sync", "export"):
        more = ". More may follow" if verb == "sync" else ""
        add("run", metavar="RUN", help=f"a run folder, or an MLflow run id{more}")
    if verb == "compare":
        add(
            "run",
            metavar="GROUP",
            help="a folder of runs, or an MLflow experiment. More may follow",
        )
        add(
            "--by",
            metavar="KEY",
            action="append",
            default=[],
            help="split the runs by a config key, such as agent.step_size",
        )
        add("--json", action="store_true", help="print JSON")
        add("--report", metavar="FILE", type=Path, help="also write an HTML page")
    if verb == "export":
        add("--format", choices=("onnx",), type=str.lower, default="onnx")
        add("--out", metavar="FILE", type=Path, required=True)
    if verb == "sweep":
        add("file", metavar="FILE", help="a sweep file, or the name of one that `list` shows")
    if verb != "list":
        examples = {
            "train": "+exp=cartpole_dqn seed=1. `--cfg job` shows every key",
            "check": "env.id=shop:Shop-v0 agent=ppo, or any override for train",
            "sweep": "trials=100 workers=4, or any override for train",
            "resume": "train.steps=200000",
            "eval": "gate.min_return=450 +env.kwargs.g=12",
        }
        example = examples.get(verb, "tracking.uri=sqlite:///other.db")
        add("overrides", nargs="*", default=[], metavar="key=value", help=f"such as {example}")
    if verb in ("resume", "eval", "export"):
        add("--trust-code", action="store_true", help="import the modules that its config names")
    if verb in ("train", "check", "sweep", "list"):
        add("--config-dir", "-cd", metavar="DIR", help="also use DIR/exp/*.yaml")
    if verb == "train":
        add("--trust-code", action="store_true", help="import the modules that a baseline names")
        add("--multirun", "-m", action="store_true", help="run every combination, as in seed=1,2")
        add("--cfg", "-c", choices=("job", "hydra", "all"), help="print the config, and stop")
        add("--package", "-p", metavar="KEY", help="with --cfg, print only this part")
        add("--resolve", action="store_true", help="as in Hydra, though --cfg always resolves")
    if verb == "ui":
        add("--port", type=int, default=5000, help="default: 5000")
    return parser


def _choose_verb(arguments: Sequence[str]) -> str:
    verbs = "\n".join(f"  {verb:<9}{summary}" for verb, summary in _VERBS.items())
    parser = _Parser(
        "rlpipe",
        usage="rlpipe VERB [arguments]",
        description=f"Reinforcement-learning experiments.\n\nverbs:\n{verbs}",
        epilog="Start with: rlpipe train +exp=cartpole_dqn",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("verb", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"rlpipe {__version__}")
    verb: str = parser.parse_args(arguments[:1] or ["--help"]).verb
    if verb not in _VERBS:
        parser.error(f"{verb} is not a verb. {suggest(verb, _VERBS)}")
    return verb


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    verb = _choose_verb(arguments)
    parser = _verb_parser(verb)
    options, unknown = parser.parse_known_intermixed_args(arguments[1:])
    if unknown:
        flag = unknown[0].partition("=")[0]
        hint = f" A config key has no dashes: {flag[2:]}=VALUE" if flag.startswith("--") else ""
        parser.error(f"{verb} does not take {flag}.{hint if verb != 'list' else ''}")
    options.command = ["rlpipe", *arguments]
    if isinstance(sys.stdout, io.TextIOWrapper):  # non-ASCII text must not crash under LC_ALL=C
        sys.stdout.reconfigure(errors="backslashreplace")
    # BLAS would start a thread per core on import. `threads` raises the number again.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with catching_signals():
        from rlpipe.cli import guard, verbs

        return guard.guarded(getattr(verbs, f"run_{verb}"), options)
