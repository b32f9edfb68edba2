"""The gate's baseline: finding it, giving it its own wrappers, and scoring both policies alike."""

import math
from collections.abc import Container, Iterator, Sequence
from contextlib import chdir
from typing import Any, NamedTuple

from rlpipe.config.foreign_code import foreign_targets
from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy, check_trust
from rlpipe.core.result import Note
from rlpipe.core.secrets import HIDDEN
from rlpipe.evaluation.experience import Experience, mean_and_error
from rlpipe.evaluation.first_action import try_first_action
from rlpipe.evaluation.player import Arena, Played, returns_of
from rlpipe.policies.loading import taking_masks
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.locate import find_policy

_OWN_WRAPPERS = Note(
    "baseline_wrappers",
    "The baseline has other wrappers than this run. Each played with its own, and they are "
    "compared by the environment's own rewards.",
)
_UNKNOWN_WRAPPERS = Note(
    "baseline_wrappers_unknown",
    "The baseline's file does not say which wrappers it was trained with, so it played with "
    "this run's. Name its run folder in place of the file.",
)
_GIVEN_MASKS = Note(
    "baseline_masked",
    "The baseline was trained without masks. Here it took the best of the allowed actions, so it "
    "may do better or worse than where it is used without them.",
)


class Rival(NamedTuple):
    """The policy that `gate.baseline` names, ready to play."""

    policy: Policy
    address: str  # one that will keep meaning this policy
    arena: Arena
    notes: Sequence[Note]
    experience: Experience

    def notes_on_its_form(self, played: Sequence[Played]) -> Iterator[Note]:
        """A baseline that does far worse than in its own gate may be playing with a handicap."""
        if self.experience.gated:
            (then, then_error), (now, error) = self.experience.gated, mean_and_error(played)
            if then - now > 4 * math.hypot(then_error, error) + 0.05 * abs(then):
                yield Note(
                    "baseline_out_of_form",
                    f"The baseline earned {now:.4g} here, and {then:.4g} in its own gate. If the "
                    "task is meant to be the same, see whether env.kwargs, the environment's code "
                    "or eval.deterministic differ from its run's.",
                )

    def comparable_returns(
        self, ours: Sequence[Played], theirs: Sequence[Played]
    ) -> tuple[list[float], list[float]]:
        if not self.has_own_wrappers:
            return returns_of(ours), returns_of(theirs)
        if _is_cut_sooner(ours, theirs) or _is_cut_sooner(theirs, ours):
            raise ConfigError(
                "gate.baseline: a wrapper ends one policy's episodes sooner than the other's, so "
                "their returns do not compare. Judge both without it: see eval.env.wrappers."
            )
        return [episode.own_reward for episode in ours], [e.own_reward for e in theirs]

    @property
    def has_own_wrappers(self) -> bool:
        return _OWN_WRAPPERS in self.notes


def _is_cut_sooner(cut: Sequence[Played], other: Sequence[Played]) -> bool:
    pairs = zip(cut, other, strict=True)
    return any(a.ended_by_wrapper and b.own_steps > a.own_steps for a, b in pairs)


def find_rival(
    environments: Environments, our_wrappers: Any, uri: str | None, trusted: Container[str]
) -> Rival | None:
    """Looks the baseline up anew, since an alias may move. `our_wrappers` are as stored."""
    address = environments.config.gate.baseline
    assert address
    try:
        with chdir(environments.home):  # the environment may have moved elsewhere
            found = find_policy(address, uri, trusted)
        if found is None:
            return None
        wrappers, notes = found.wrappers, [_OWN_WRAPPERS]
        if wrappers is None:
            notes = [_UNKNOWN_WRAPPERS] if found.is_from_a_run else []
        elif wrappers == our_wrappers:
            wrappers, notes = None, []
        elif any(mark in str(wrappers) for mark in (HIDDEN, "${")):
            raise ConfigError("its wrappers differ from this run's, and were not stored whole.")
        check_trust(trusted, *foreign_targets(wrappers))
        policy = taking_masks(found.policy) if environments.config.env.action_mask else found.policy
        arena = environments.for_gate(policy, wrappers)
        if not found.is_from_a_run:
            try_first_action(policy, found.address, arena.env)
        own = [_GIVEN_MASKS] if policy is not found.policy else []
        return Rival(policy, found.address, arena, [*notes, *own], found.experience)
    except ConfigError as error:
        cause = str(error).removeprefix("gate.baseline: ").removeprefix("eval.env: ")
        raise ConfigError(f"gate.baseline: {cause}") from error
