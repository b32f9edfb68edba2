"""Makes the environments that a config describes: for training, evaluation, the gate and clips."""

import os
import warnings
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from gymnasium import RewardWrapper

from rlpipe.config.schema import Config
from rlpipe.core.errors import ConfigError
from rlpipe.core.limits import MAX_PROCESSES
from rlpipe.core.machine import usable_cores
from rlpipe.core.policy import Policy
from rlpipe.core.result import Note
from rlpipe.envs.beneath import Beneath
from rlpipe.envs.generators import OwnGlobals, SeededGlobals, globals_put_back, seed_globals
from rlpipe.envs.make import (
    FALLBACK_STEP_LIMIT,
    SEARCH_STEPS,
    Env,
    find_spec,
    is_wrapped,
    make_env,
    own_step_limit,
)
from rlpipe.envs.probe import Traits
from rlpipe.envs.remote import Host, RemoteEnv
from rlpipe.envs.single_instance import Simulator, TakingTurns
from rlpipe.evaluation.batches import Instances
from rlpipe.evaluation.independence import has_independent_episodes
from rlpipe.evaluation.player import Arena
from rlpipe.runner.assembly import targets
from rlpipe.runner.assembly.env_notes import has_moving_rewards, has_wrapper, notes_on
from rlpipe.runner.assembly.recipes import (
    Recipe,
    evaluation_recipe,
    gate_recipe,
    metric_plan,
    training_recipe,
)

_FEWEST_PROCESSES = 4  # by default, even on fewer cores: an environment may wait, and not compute


class Environments:
    """The source of all of one run's environments. It is given to the trainer too."""

    def __init__(self, config: Config, cleanup: ExitStack) -> None:
        self.config = config
        self.training_traits = self.judging_traits = Traits()  # until a probe knows better
        self.home = Path.cwd()
        self._cleanup, self._simulator = cleanup, Simulator()
        self._judged: list[tuple[Recipe, Instances]] = []
        cleanup.callback(self._simulator.close)

    @cached_property
    def main(self) -> Env:
        """An environment to train in, which is closed when the run ends."""
        return self._cleanup.enter_context(self.training())

    @property
    def is_open_ended(self) -> bool:
        """Whether only the fallback step limit is known to end a training episode."""
        if self.config.trainer.is_script:  # it trains in environments of its own
            return False
        return training_recipe(self.config).step_limit is None and not self.training_traits.horizon

    @property
    def takes_turns(self) -> bool:
        """Whether all who need an environment use one instance."""
        env = self.config.env
        is_alone = env.num_envs == self.config.agent.workers == 1 and not env.subprocess
        return env.single_instance or (bool(self.training_traits.shares_state) and is_alone)

    def training(self, stage: int = -1, bounded: bool = False) -> Env:
        """A new training environment, for the caller to close. If `bounded`, it has a limit."""
        recipe = training_recipe(self.config, stage)
        if bounded and not recipe.step_limit:
            recipe = recipe._replace(step_limit=own_step_limit(self.config.env.id))
        if recipe.step_limit is None and not self.training_traits.has_long_horizon:
            recipe = recipe._replace(step_limit=FALLBACK_STEP_LIMIT)
        return self.open(recipe)

    def in_subprocesses(self) -> list[RemoteEnv]:
        """`env.num_envs` training environments, whose processes end with the run."""
        options, processes, hosts = self.config.env, self._processes(), []
        bounds = [options.num_envs * number // processes for number in range(processes + 1)]
        for start, stop in pairwise(bounds):
            hosts.append(Host(self.training, range(start, stop), options.worker_timeout))
            self._cleanup.callback(hosts[-1].close)
        return [env for host in hosts for env in host.environments()]

    def _processes(self) -> int:
        env, shares_state = self.config.env, self.training_traits.shares_state
        if not shares_state:
            usual = max(usable_cores(), _FEWEST_PROCESSES)
            if shares_state is None:  # as in a run that rlpipe 0.1.0 began, with a process for each
                usual = env.num_envs
            return min(env.processes or usual, env.num_envs, MAX_PROCESSES)
        if (env.processes or MAX_PROCESSES) < env.num_envs:
            key = "env.processes" if env.processes else "env.num_envs"
            raise ConfigError(
                f"{key}: the instances of {env.id} share their state, so each needs a process. "
                f"There can be at most {env.processes or MAX_PROCESSES}."
            )
        return env.num_envs

    def for_evaluation(self, policy: Policy) -> Arena:
        search = SEARCH_STEPS if self.judging_traits.has_long_horizon else FALLBACK_STEP_LIMIT
        return self._arena(evaluation_recipe(self.config), policy, "eval.env", search)

    def for_gate(self, policy: Policy, wrappers: list[dict[str, Any]] | None = None) -> Arena:
        """The gate's environment. `wrappers` are for a baseline with others than the run's."""
        recipe, key = gate_recipe(self.config), "eval.env"
        if self.config.gate.env.kwargs:
            key = "gate.env"
        if wrappers is not None:
            recipe, key = recipe._replace(wrappers=wrappers), "gate.baseline"
        return self._arena(recipe, policy, key, SEARCH_STEPS)

    def for_clip(self, policy: Policy, key: str = "eval.video") -> Arena:
        """The gate's environment, made to draw itself into arrays. Errors name `key`."""
        from rlpipe.shipping import clip  # imports Pillow

        clip.without_a_display()
        arena = self.for_watching(policy, "rgb_array", key)
        clip.check_renders(arena.env, key)
        return arena

    def for_watching(self, policy: Policy, render_mode: str, key: str) -> Arena:
        recipe = gate_recipe(self.config)
        recipe = recipe._replace(kwargs=recipe.kwargs | {"render_mode": render_mode})
        try:
            with warnings.catch_warnings(action="ignore"):  # the error below says it better
                return self._arena(recipe, policy, "eval.env", SEARCH_STEPS)
        except ConfigError as error:
            name = self.config.env.id
            raise ConfigError(f"{key}: {name} takes no render_mode={render_mode}.") from error

    def _arena(self, recipe: Recipe, policy: Policy, key: str, search_steps: int) -> Arena:
        try:
            instances = self._judged_instances(recipe)
            policy.check(env := instances.first)
        except ConfigError as error:
            if str(error).startswith(key):
                raise
            raise ConfigError(f"{key}: {error}") from error
        limit, own = recipe.step_limit, own_step_limit(self.config.env.id)
        users_limit = limit if limit != own else None
        traits = self.judging_traits
        notes = notes_on(env, traits, limit, own)
        is_reshaped = has_wrapper(env, RewardWrapper) and not has_moving_rewards(env, traits)
        rules = metric_plan(self.config), self.config.env.action_mask
        arena = Arena(env, 0 if limit else search_steps, users_limit, notes, is_reshaped, *rules)
        return arena._replace(instances=instances) if self._may_have_many(recipe, env) else arena

    def _judged_instances(self, recipe: Recipe) -> Instances:
        """The instances of a recipe, which all who judge with it share."""
        found = next((own for made_by, own in self._judged if made_by == recipe), None)
        if found is None:
            found = Instances(lambda: self._cleanup.enter_context(self.open(recipe)))
            self._judged.append((recipe, found))
        return found

    def _may_have_many(self, recipe: Recipe, env: Env) -> bool:
        """Whether episodes may be spread over instances. The probe outweighs a declaration."""
        traits = self.judging_traits
        remembers = traits.has_moving_rewards or traits.has_moving_observations
        is_shared = self.takes_turns or self.training_traits.shares_state
        makers = [find_spec(self.config.env.id).entry_point]
        makers += [wrapper["_target_"] for wrapper in recipe.wrappers]
        return not (remembers or is_shared) and has_independent_episodes(env, makers)

    def notes_on_judging(self) -> list[Note]:
        """Those notes on a verdict that are known before any policy has played."""
        if not self._judged:
            return []
        (recipe, instances), own = self._judged[0], own_step_limit(self.config.env.id)
        return notes_on(instances.first, self.judging_traits, recipe.step_limit, own)

    def open(self, recipe: Recipe) -> Env:
        if not self.takes_turns:
            return self.make(recipe)
        if recipe.wrappers == self.config.env.wrappers:  # so that training can share the instance
            recipe = recipe._replace(is_judged=False)
        make = partial(self.make, recipe)
        return TakingTurns(self._simulator, recipe, make, self.config.env.action_mask)

    def make(self, recipe: Recipe) -> Env:
        """A new instance, which keeps its draws from the global generators to itself."""
        traits = self.judging_traits if recipe.is_judged else self.training_traits
        env, bare = self.make_plain(recipe)
        is_moving = has_moving_rewards(env, traits)
        if is_wrapped(env, bare):
            is_judged = recipe.is_judged or self.takes_turns
            names = self.config.metric_names if is_judged else self.config.env.metrics
            env = Beneath(env, bare, is_moving, is_judged, names)
        if traits.uses_global_generators:
            return OwnGlobals(env)
        # Other trainers draw from the global generators themselves, which a reset must not seed.
        return SeededGlobals(env) if recipe.is_judged or self.config.trainer.is_builtin else env

    def make_plain(self, recipe: Recipe) -> tuple[Env, Env]:
        """The environment as the user described it, with and without the config's wrappers."""
        os.chdir(self.home)  # an earlier instance may have moved to a folder of its own
        is_own = recipe.is_judged and self.config.eval.env.wrappers is not None
        key = "eval.env.wrappers" if is_own else "env.wrappers"
        wrap = [partial(targets.create, key, spec) for spec in recipe.wrappers]
        limit = SEARCH_STEPS + 1 if recipe.step_limit is None else recipe.step_limit
        with globals_put_back():
            seed_globals(self.config.seed or 0)
            return make_env(self.config.env.id, recipe.kwargs, wrap, limit)
