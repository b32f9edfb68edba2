"""Cuts a rollout into sequences of steps, and packs them as a network with memory takes them."""

from typing import NamedTuple

import numpy as np

from rlpipe.core.protocols import Array


class Sequences(NamedTuple):
    """Rows of a rollout: the first step of every sequence, then all second steps, and so on."""

    rows: Array
    widths: Array  # how many sequences have a first step, a second, and so on
    states: Array  # [policy or value, sequence, unit], before each sequence. The longest is first


def cut(continues: Array, envs: int, longest: int) -> tuple[Array, Array]:
    """The first row and the length of each sequence. None crosses an episode's end.

    `continues` says for each row whether its episode went on, in the row `envs` further.
    """
    firsts, lengths = [], []
    for env in range(envs):
        goes_on = continues[env::envs]
        ends = [*(np.flatnonzero(~goes_on[:-1]) + 1).tolist(), len(goes_on)]
        for start, end in zip([0, *ends], ends, strict=False):
            for tick in range(start, end, longest):
                firsts.append(tick * envs + env)
                lengths.append(min(longest, end - tick))
    return np.array(firsts), np.array(lengths)


def pack(firsts: Array, lengths: Array, envs: int, states: Array) -> Sequences:
    """Those sequences together. `states` is [policy or value, row, unit], before each row."""
    order = np.argsort(-lengths, kind="stable")
    firsts, steps = firsts[order], np.arange(lengths.max())[:, None]
    exists = steps < lengths[order]
    return Sequences((firsts + steps * envs)[exists], exists.sum(axis=1), states.take(firsts, 1))
