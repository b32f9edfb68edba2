"""The goal of a simulated user in the dialogue environment, and a generator of random goals."""

from typing import NamedTuple

import numpy as np

SLOTS = 12
MOST_QUESTIONS = 5  # so that every goal fits in 20 turns


class Goal(NamedTuple):
    """What a user wants from a dialogue. Slots are numbered from 0, the required ones first."""

    slots: int
    required: int
    opening: frozenset[int]  # the slots that the user gives unasked, in the first turn
    utterances: tuple[frozenset[int], ...]  # the slots given together in each later turn
    questions: int

    @property
    def wanted(self) -> frozenset[int]:
        return self.opening.union(range(self.required), *self.utterances)


def random_goal(rng: np.random.Generator) -> Goal:
    required, optional = int(rng.integers(2, 6)), int(rng.integers(5))
    wanted = [s for s in range(required + optional) if s < required or rng.random() < 0.4]
    turns = rng.integers(4, size=len(wanted))  # the turn in which each slot is given
    opening, *later = (frozenset(np.compress(turns == n, wanted).tolist()) for n in range(4))
    return Goal(required + optional, required, opening, tuple(later), int(rng.integers(3)))
