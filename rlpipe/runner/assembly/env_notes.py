"""The notes that a verdict gets from its environment's wrappers and step limit."""

from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from rlpipe.core.result import Note
from rlpipe.envs.beneath import layers
from rlpipe.envs.make import Env, changed_inner_limit
from rlpipe.envs.probe import Traits
from rlpipe.envs.single_instance import TakingTurns

_OWN_REWARDS = Note(
    "moving_rewards",
    "A wrapper scales rewards by statistics that keep moving, so every return here is the "
    "environment's own. env.normalize_rewards does the same job, and resumes exactly.",
)
_STATE_LEFT_BEHIND = Note(
    "moving_observations",
    "A wrapper's observations depend on earlier episodes, and what it remembers is not stored "
    "with the policy. To normalise, use env.normalize_observations.",
)


def notes_on(env: Env, traits: Traits, limit: int | None, own: int | None) -> list[Note]:
    """`limit` is the step limit that `env` was made with, and `own` the one registered for it."""
    notes = [_OWN_REWARDS] if has_moving_rewards(env, traits) else []
    if traits.has_moving_observations or has_wrapper(env, NormalizeObservation):
        notes.append(_STATE_LEFT_BEHIND)
    if not own and limit and (horizon := traits.horizon or 0) > limit:
        own = horizon
    if not (own or limit) and (inner := changed_inner_limit(_instance(env))):
        limit, own = inner
    if own and limit != own:
        text = f"Episodes are limited to {limit:,} steps, and not to the environment's {own:,}."
        notes.append(Note("other_step_limit", f"{text} Returns are not the usual ones."))
    return notes


def has_moving_rewards(env: Env, traits: Traits) -> bool:
    return traits.has_moving_rewards or has_wrapper(env, NormalizeReward)


def has_wrapper(env: Env, wrapper: type) -> bool:
    return any(isinstance(layer, wrapper) for layer in layers(_instance(env)))


def _instance(env: Env) -> Env:
    return env.instance() if isinstance(env, TakingTurns) else env
