"""Probes a run's environments before it begins, or takes what an earlier probe found."""

import math
from collections.abc import Callable, Collection
from contextlib import closing
from functools import partial
from types import SimpleNamespace

from rlpipe.core.errors import ConfigError, WorkerFailed, nearest
from rlpipe.core.interrupts import Interrupt
from rlpipe.core.metric_names import list_names
from rlpipe.core.protocols import State
from rlpipe.core.workers import Worker
from rlpipe.envs.beneath import Beneath
from rlpipe.envs.make import SEARCH_STEPS, Env, is_wrapped, own_step_limit
from rlpipe.envs.probe import Search, Traits, metrics_at_random, probe, share_state, try_masks
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.assembly.recipes import Recipe, evaluation_recipe, gate_recipe, training_recipe

_QUICK_SEARCH_SECONDS = 2.0


def probe_for_training(
    environments: Environments, interrupt: Interrupt, is_only_a_check: bool
) -> None:
    """Sets the environments' traits, or raises `ConfigError`."""
    config = environments.config
    if not config.trainer.gives_policy:
        return
    if config.env.single_instance and config.agent.workers > 1:
        raise ConfigError("env.single_instance: each of agent.num_workers needs an instance.")
    seconds = _QUICK_SEARCH_SECONDS if is_only_a_check else math.inf
    search = Search(seconds, interrupt, SEARCH_STEPS)
    find: Callable[[], State] = partial(_find_traits, environments, search)
    is_elsewhere = config.env.subprocess or config.agent.workers > 1 or is_only_a_check
    if is_elsewhere or config.env.single_instance:
        find = partial(in_a_worker, find, config.env.worker_timeout)
    take_stored_traits(environments, find())


def probe_for_gate(environments: Environments) -> None:
    """Sets the traits for judging a stored policy, with whatever wrappers it was trained with."""
    recipe = gate_recipe(environments.config)
    if environments.config.env.action_mask:
        try_masks(partial(make_for_probe, environments, recipe))
    traits = probe(partial(make_for_probe, environments, recipe), is_for_training=False)
    environments.judging_traits = _with_horizon_beyond_limit(traits, environments, recipe)


def traits_to_store(environments: Environments) -> State:
    training, judging = environments.training_traits, environments.judging_traits
    return {"training": training._asdict(), "judging": judging._asdict()}


def take_stored_traits(environments: Environments, stored: State) -> None:
    environments.training_traits = Traits(**stored.get("training", {}))
    environments.judging_traits = Traits(**stored.get("judging", {}))


def _find_traits(environments: Environments, search: Search) -> State:
    config = environments.config
    training, judging = training_recipe(config), evaluation_recipe(config)
    make_training = partial(make_for_probe, environments, training)
    make_judging = partial(make_for_probe, environments, judging)
    own = other = probe(make_training, None if training.step_limit else search)
    if config.env.action_mask:
        try_masks(make_training)
    is_judged = config.evaluates or bool(config.gate.episodes)
    if is_judged and not judging.is_like(training):
        try:
            other = probe(make_judging, None if judging.step_limit else search)
            if config.env.action_mask:
                try_masks(make_judging)
        except ConfigError as error:
            raise ConfigError(f"eval.env: {error}") from error
    if config.env.action_mask and config.gate.episodes and config.gate.env.kwargs:
        try:
            try_masks(partial(make_for_probe, environments, gate_recipe(config)))
        except ConfigError as error:
            raise ConfigError(f"gate.env: {error}") from error
    if not config.env.single_instance and (is_judged or config.env.num_envs > 1):
        make_second = make_training if config.env.num_envs > 1 else make_judging
        own = own._replace(shares_state=share_state(make_training, make_second))
    if config.gate.episodes:
        other = _with_horizon_beyond_limit(other, environments, judging)
    if config.eval.enabled and config.eval.metric not in ("return", *config.env.metrics):
        _refuse_a_mistyped_metric(config.eval.metric, metrics_at_random(make_judging))
    return {"training": own._asdict(), "judging": other._asdict()}


def _refuse_a_mistyped_metric(name: str, seen: Collection[str]) -> None:
    """Only a name that is near another is refused, since a metric may come only with success."""
    if name not in seen and (meant := nearest(name, seen, 0.8)):
        raise ConfigError(
            f"eval.metric: a random episode has no {name}. Did you mean {meant}? "
            f"{list_names(seen)} If it is right, add env.metrics.{name}=last."
        )


def _with_horizon_beyond_limit(
    traits: Traits, environments: Environments, recipe: Recipe
) -> Traits:
    """Looks briefly for an end that the user's step limit would hide. It only decides a note."""
    config = environments.config
    if not recipe.step_limit or own_step_limit(config.env.id) or config.env.single_instance:
        return traits
    search = Search(_QUICK_SEARCH_SECONDS, Interrupt(), min(50 * recipe.step_limit, SEARCH_STEPS))
    make = partial(make_for_probe, environments, recipe._replace(step_limit=None))
    return traits._replace(horizon=probe(make, search, is_for_training=False).horizon)


def make_for_probe(environments: Environments, recipe: Recipe) -> Env:
    env, bare = environments.make_plain(recipe)
    return Beneath(env, bare) if is_wrapped(env, bare) else env


def in_a_worker(find: Callable[[], State], timeout: float) -> State:
    """Calls `find` in a child process, and gives `{}` if that fails.

    It is for an environment that may hang or end a process, or that a process can make only once.
    """
    with closing(Worker("The probe", partial(SimpleNamespace, find=find), timeout)) as worker:
        try:
            worker.receive()
            found: State = worker.call("find")
        except WorkerFailed:  # the run meets that too, and reports it
            return {}
    return found
