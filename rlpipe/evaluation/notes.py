"""What a reviewer must know of the gate's episodes before believing its verdict."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from rlpipe.core.result import Gate, Note
from rlpipe.envs.make import FALLBACK_STEP_LIMIT, SEARCH_STEPS
from rlpipe.evaluation.experience import Experience
from rlpipe.evaluation.player import Played, returns_of

BEST_ACTIONS_FAIL = "best_actions_fail"
_LOW_CONFIDENCE = 0.9
_HOLD_OUT = "Give the gate other data with gate.env.kwargs."


def on_holding_out(
    episodes: Sequence[Played], experience: Experience, is_one_episode: bool, has_own_data: bool
) -> Iterator[Note]:
    """A note if the gate's episodes are few, or were trained on or chose the policy.

    `has_own_data` says that the gate's environment is made with other kwargs than training's.
    """
    starts, trajectories = {e.start for e in episodes}, {e.trajectory for e in episodes}
    # A start tells nothing if it leads to different episodes, or if there are too few to see that.
    repeats, repeated_starts = (len(episodes) - len(own) for own in (trajectories, starts))
    is_told_by_start = is_one_episode or (repeats >= 0.8 * repeated_starts and len(episodes) >= 10)
    # Nor if all sets of data begin alike.
    is_told_by_start &= len(starts) > 1 or not has_own_data
    trained = sum(e.start in experience.trained_on for e in episodes) if is_told_by_start else 0
    chosen = sum(e.trajectory in experience.chosen_by for e in episodes)
    half = len(episodes) / 2
    uses = [use for use, n in (("trained on", trained), ("chosen by", chosen)) if n >= half]
    used = " and ".join(uses)
    if is_one_episode:
        text = f"The gate's {len(episodes)} episodes are all one episode, whatever the seed"
        text += f", and it is the one that the policy was {used}." if used else "."
        advice = _HOLD_OUT if used else "For a fair sample, let gate.env.kwargs give it several."
        yield Note("one_episode", f"{text} The verdict is about that episode alone. {advice}")
    elif used:
        yield Note(
            "not_held_out",
            f"{max(trained, chosen)} of the gate's {len(episodes)} episodes ({len(trajectories)} "
            f"different ones) begin exactly as episodes that the policy was {used}. {_HOLD_OUT}",
        )
    elif len(trajectories) <= half:
        yield Note(
            "few_episodes",
            f"The gate's {len(episodes)} episodes are only {len(trajectories)} different ones. "
            "The bounds are about those alone, and more episodes would only repeat them. "
            "See gate.env.kwargs.",
        )


def on_scoring(episodes: Sequence[Played], has_reward_wrapper: bool) -> Iterator[Note]:
    if endless := sum(episode.is_endless for episode in episodes):
        yield Note(
            "endless_episodes",
            f"An episode had no end within {SEARCH_STEPS:,} steps, so {endless} of "
            f"{len(episodes)} are judged by their first {FALLBACK_STEP_LIMIT}. "
            "Choose a length with env.step_limit.",
        )
    if ended := sum(episode.ended_by_wrapper for episode in episodes):
        yield Note(
            "ended_by_wrapper",
            f"A wrapper ended {ended} of {len(episodes)} episodes before the environment did. "
            "To judge whole ones, leave it out of eval.env.wrappers.",
        )
    if has_reward_wrapper or any(episode.is_transformed for episode in episodes):
        yield Note(
            "transformed_rewards",
            "The verdict is on rewards as a wrapper gives them. The environment's own mean return "
            f"is {fmean(e.own_reward for e in episodes):.4g}. To judge that, leave the wrapper "
            "out, as with eval.env.wrappers.",
        )


def on_the_bound(gate: Gate, episodes: Sequence[Played], seen: float | None) -> Iterator[Note]:
    """Notes on what weakens a pass's lower bound. `seen` is the whole run's lowest return."""
    if gate.verdict != "passed" or seen is None:
        return
    if _drifts(returns_of(episodes)):
        yield Note(
            "drifting_returns",
            "The returns rise or fall from one gate episode to the next, though the policy is the "
            "same. The environment probably keeps something that reset() should clear.",
        )
    if gate.worst_return is not None and seen < gate.worst_return:
        yield Note(
            "worst_return_too_high",
            f"gate.worst_return is {gate.worst_return:g}, but a return of {seen:g} was seen. "
            "The lower bound allows too little for failures.",
        )
    if gate.worst_return is None and gate.min_return is not None and seen >= gate.min_return:
        yield Note(
            "nothing_worse_seen",
            f"No episode of training, evaluation or the gate was below {gate.min_return:g}, so "
            "the bound cannot allow for rare failures, and any policy might pass. If failures "
            "are possible, set gate.worst_return.",
        )
    if gate.confidence < _LOW_CONFIDENCE:
        yield Note(
            "low_confidence",
            f"With gate.confidence={gate.confidence:g}, a policy just under the bar passes about "
            f"{1 - gate.confidence:.0%} of the time.",
        )


def _drifts(returns: Sequence[float]) -> bool:
    """Whether returns go with their order, by four standard errors of Spearman's correlation."""
    if min(returns) == max(returns):
        return False
    _, where, counts = np.unique(returns, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2)[where]
    return bool(abs(np.corrcoef(ranks, range(len(ranks)))[0, 1]) * math.sqrt(len(ranks) - 1) > 4)


def unseen_failures(episodes: int) -> Note:
    return Note(
        "baseline_rare_failures",
        f"It is no worse than the baseline in these {episodes} episodes, but they are too few to "
        "rule out rare failures that would make it so. gate.worst_return makes the test strict.",
    )


def best_actions_fail(mean_return: float) -> Note:
    return Note(
        BEST_ACTIONS_FAIL,
        "It passed with sampled actions. With its best actions, which an exported model takes, "
        f"it fails, with a mean return of {mean_return:.4g}. So it cannot be published.",
    )


def bar_removed(verdict: str) -> Note:
    return Note(
        "bar_removed",
        f"Its earlier verdict was `{verdict}`, and now there is nothing to pass.",
    )


def changed_code(name: str) -> Note:
    return Note(
        "changed_code",
        f"{name} has changed since this run began, and what the run has learned and scored is "
        "from before that. To start again, use another run.dir.",
    )
