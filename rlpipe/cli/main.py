"""Parses the command line, and imports only what the chosen verb needs."""

import argparse
import io
import os
import sys
import time
from collections.abc import Sequence
from typing import NoReturn

from rlpipe import __version__
from rlpipe.cli.arguments import VERBS
from rlpipe.core.errors import Exit, suggest
from rlpipe.core.interrupts import catching_signals


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(Exit.BAD_INPUT, f"rlpipe: {message} (see {self.prog} --help)\n")


def _verb_parser(verb: str) -> _Parser:
    summary, add_arguments = VERBS[verb]
    parser = _Parser(
        f"rlpipe {verb}",
        description=summary,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add_arguments(parser)
    return parser


def _choose_verb(arguments: Sequence[str]) -> str:
    verbs = "\n".join(f"  {verb:<12}{summary}" for verb, (summary, _) in VERBS.items())
    parser = _Parser(
        "rlpipe",
        usage="rlpipe VERB [arguments]",
        description=f"Reinforcement-learning experiments.\n\nverbs:\n{verbs}",
        epilog="Start with: rlpipe train +exp=cartpole_dqn, or rlpipe init my_project",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("verb", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"rlpipe {__version__}")
    verb: str = parser.parse_args(arguments[:1] or ["--help"]).verb
    if verb not in VERBS:
        parser.error(f"{verb} is not a verb. {suggest(verb, VERBS)}")
    return verb


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    verb = _choose_verb(arguments)
    parser = _verb_parser(verb)
    options, unknown = parser.parse_known_intermixed_args(arguments[1:])
    if unknown:
        flag = unknown[0].partition("=")[0]
        hint = f" A config key has no dashes: {flag[2:]}=VALUE" if flag.startswith("--") else ""
        parser.error(f"{verb} does not take {flag}.{hint if 'overrides' in options else ''}")
    options.command, options.started = ["rlpipe", *arguments], time.monotonic()
    if isinstance(sys.stdout, io.TextIOWrapper):  # non-ASCII text must not crash under LC_ALL=C
        sys.stdout.reconfigure(errors="backslashreplace")
    # BLAS would start a thread per core on import. `threads` raises the number again.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with catching_signals():
        from rlpipe.cli import guard, verbs

        return guard.guarded(getattr(verbs, f"run_{verb}".replace("-", "_")), options)
