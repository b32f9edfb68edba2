"""The learned policy and two fixed ones, on every held-out dialogue: conversation.py FOLDER."""

import contextlib
import io
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import rlpipe
from rlpipe.envs.builtin.conversation import ACTS, ANSWER, CLOSE, CONFIRM, Conversation
from rlpipe.envs.builtin.goals import SLOTS

FOLDS, FIRST_SEED = 5, 101
Act = Callable[[np.ndarray], int]


def in_order(first: np.ndarray) -> Act:
    """Asks for each slot that the user did not open with, confirms, answers and closes."""
    script = [*np.flatnonzero(first[:SLOTS] + first[SLOTS : 2 * SLOTS]), CONFIRM]
    return lambda seen: script.pop(0) if script else ANSWER if seen[-3] else CLOSE


def play(env: Conversation, episode: int, begin: Callable[[np.ndarray], Act]) -> tuple[float, bool]:
    seen, _ = env.reset(options={"held_out": episode})
    act, total, is_over = begin(seen), 0.0, False
    while not is_over:
        seen, reward, terminated, truncated, info = env.step(act(seen))
        total, is_over = total + reward, terminated or truncated
    return total, info["completed"]


def fold_outcomes(folder: Path, fold: int) -> dict[str, list[tuple[float, bool]]]:
    own = [f"env.kwargs.transcripts={folder}", f"env.kwargs.fold={fold}", "tracking.enabled=false"]
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        rlpipe.train(
            ["+exp=conversation_dqn", *own, f"seed={FIRST_SEED + fold}", f"run.dir={scratch}"]
        )
        learned = rlpipe.load_policy(scratch)
    env, rng = Conversation(str(folder), FOLDS, fold), np.random.default_rng(fold)
    policies = {
        "learned": lambda _: learned.act,
        "asks in order": in_order,
        "random": lambda _: lambda seen: int(rng.integers(len(ACTS))),
    }
    episodes = range(len(env.held_out_ids))
    return {name: [play(env, n, begin) for n in episodes] for name, begin in policies.items()}


if __name__ == "__main__":
    folds = [fold_outcomes(Path(sys.argv[1]).resolve(), fold) for fold in range(FOLDS)]
    pooled = {name: np.concatenate([own[name] for own in folds]) for name in folds[0]}
    for name, (returns, completed) in ((name, own.T) for name, own in pooled.items()):
        behind = pooled["learned"][:, 0] - returns
        error = behind.std(ddof=1) / len(behind) ** 0.5
        print(
            f"{name}: {completed.sum():.0f} of {len(returns)} completed, mean return "
            f"{returns.mean():.3f}, {behind.mean():.3f} ± {error:.3f} "
            "behind the learned one"
        )
