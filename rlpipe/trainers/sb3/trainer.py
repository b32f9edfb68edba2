"""The `Trainer` around an SB3 model."""

import logging
import sys
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.logger import HumanOutputFormat, Logger
from stable_baselines3.common.noise import VectorizedActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import RolloutReturn

from rlpipe.core.errors import Diverged
from rlpipe.core.packing import NotData, pack, unpack
from rlpipe.core.policy import Policy
from rlpipe.core.protocols import Metrics, Ring, State, Weights
from rlpipe.core.trainer import Run, TrainerInfo
from rlpipe.envs.generators import global_states, restore_global_states
from rlpipe.envs.task_metrics import numbers_in
from rlpipe.networks.mlp import weights_of
from rlpipe.trainers.sb3 import attributes
from rlpipe.trainers.sb3.replay import Replay
from rlpipe.trainers.sb3.vec_env import RunEnvs

_LOSSES = ("train/loss", "train/critic_loss", "train/value_loss")  # the first that is logged counts
# The model's attributes that `attributes.save` leaves out.
_SAVED_APART = ("env", "_vec_normalize_env", "replay_buffer", "_logger")
_MADE_ANEW = ("rollout_buffer", "start_time", "_total_timesteps", "_num_timesteps_at_start")
_NO_STATE = ("observation_space", "device", "policy_kwargs", "replay_buffer_kwargs")
_NOT_SAVED = (*_SAVED_APART, *_MADE_ANEW, *_NO_STATE, "collect_rollouts")
_NOT_STATISTICS = ("venv", "class_attributes", "observation_space", "action_space", "obs_spaces")

log = logging.getLogger(__name__)


class _KeepingLogger(Logger):
    """Keeps its values through SB3's own dumps, whose timing would not survive a resume."""

    def dump(self, step: int = 0) -> None:
        for output in self.output_formats:
            output.write(self.name_to_value, self.name_to_excluded, step)

    def clear(self) -> None:
        for by_name in (self.name_to_value, self.name_to_count, self.name_to_excluded):
            by_name.clear()

    def packed_state(self) -> Any:
        return pack([numbers_in(self.name_to_value), self.name_to_count])

    def restore(self, packed: Any) -> None:
        values, counts = unpack(packed)
        for name, value in values.items():
            self.record(name, value)  # SB3's outputs need each name in `name_to_excluded` too
        self.name_to_count.update(counts)


class SB3Trainer:
    """Trains an SB3 model, and evaluates and saves just before a rollout, where its state is whole.

    For that it wraps `collect_rollouts`. SB3's own callback would come too late: by then gSDE has
    drawn its noise.
    """

    is_resumable = True

    def __init__(
        self,
        model: Any,
        envs: RunEnvs,
        info: TrainerInfo,
        total_steps: int,
        log_interval: int,
        freeze: Callable[[int], Policy],
        has_schedules: bool,
    ) -> None:
        """`has_schedules`: what it learns at a step depends on `total_steps`."""
        self.info, self.policy = info, freeze
        self._model, self._envs = model, envs
        self._total_steps, self._log_interval = total_steps, log_interval
        self._has_schedules, self._is_exact = has_schedules, True
        self._logger = _KeepingLogger(
            None, [HumanOutputFormat(sys.stdout)] if model.verbose else []
        )
        model.set_logger(self._logger)
        self._replay = Replay(model) if isinstance(model, OffPolicyAlgorithm) else None
        if model.action_noise is not None and model.n_envs > 1:  # as `learn` would, but too late
            model.action_noise = VectorizedActionNoise(model.action_noise, model.n_envs)
        self._generators: State | None = global_states()  # None while they are the global ones
        self._noise: State | None = None  # to put back, since `learn` resets it
        self._logged_at = self._updates = 0

    @property
    def replay(self) -> Ring | None:
        return self._replay if self._replay and self._replay.is_a_ring else None

    def train(self, run: Run) -> None:
        model, collect = self._model, self._model.collect_rollouts

        def collect_if_asked(*arguments: Any, **named: Any) -> Any:
            if self._between_rollouts(run):
                return collect(*arguments, **named)
            return RolloutReturn(0, 0, False) if self._replay else False

        model.collect_rollouts, self._envs.before_step = collect_if_asked, lambda: self._report(run)
        assert self._generators
        restore_global_states(self._generators)
        self._generators = None
        try:
            # One call for the whole budget, as two short ones would each have their own schedule.
            model.learn(self._total_steps - model.num_timesteps, reset_num_timesteps=False)
            if self._between_rollouts(run):
                run.finish()
        except (ValueError, RuntimeError) as error:
            if not any(text in str(error) for text in ("but found invalid values", "`nan`")):
                raise
            raise Diverged("non-finite action distribution") from None
        finally:
            self._generators = global_states()
            del model.collect_rollouts

    def _between_rollouts(self, run: Run) -> bool:
        """Reports what has happened since the last one, and says whether to go on."""
        model, steps, values = self._model, self._envs.unreported, self._logger.name_to_value
        if self._noise:
            attributes.restore(model, self._noise)
            self._noise = None
        updates, self._updates = model._n_updates - self._updates, model._n_updates
        loss = next((values[name] for name in _LOSSES if name in values), None)
        if steps and updates and loss is not None:
            steps[-1] = steps[-1]._replace(updates=[{"loss": float(loss)}] * updates)
        self._report(run)
        if run.steps // self._log_interval > self._logged_at // self._log_interval:
            self._logged_at = run.steps
            run.log({k: x for k, x in numbers_in(values).items() if not k.startswith("time/")})
            self._logger.clear()
        return run.keep_going()

    def _report(self, run: Run) -> None:
        rate = getattr(self._model, "exploration_rate", None)
        for step in self._envs.unreported:
            run.record(step if rate is None else step._replace(exploration_rate=rate))
        self._envs.unreported.clear()

    def weights(self) -> dict[str, Weights]:
        return {"policy": weights_of(self._model.policy)}

    def gauges(self) -> Metrics:
        return {}

    def report(self) -> State:
        return {
            "exact": self._is_exact and all(env.exact for env in self._envs.recorded),
            "final_exploration_rate": getattr(self._model, "exploration_rate", None),
        }

    def state_dict(self) -> State:
        model, normalizer = self._model, self._model.get_vec_normalize_env()
        # SB3's own list leads to the optimisers inside the policy. Its parts have aliases too.
        optimizers = {k: own for k, own in model.get_parameters().items() if "optimizer" in k}
        aliases = {id(part) for part in model.policy.modules() if part is not model.policy}
        return {
            "model": attributes.save(model, _NOT_SAVED, aliases),
            "optimizers": pack(optimizers),
            "normalizer": attributes.save(normalizer, _NOT_STATISTICS) if normalizer else {},
            "replay": self._replay.state_dict() if self._replay else None,
            "envs": [env.state_dict() for env in self._envs.recorded],
            "logger": self._logger.packed_state(),
            "logged_at": self._logged_at,
            "generators": pack(self._generators or global_states()),
            "total_steps": self._total_steps,
            "is_exact": self._is_exact,
        }

    def load_state_dict(self, state: State) -> None:
        model = self._model
        is_stretched = self._has_schedules and state["total_steps"] != self._total_steps
        self._is_exact = state["is_exact"] and not is_stretched
        for name, saved in state["model"].items():
            try:
                attributes.restore(model, {name: saved})
            except NotData as error:
                log.warning("The model's %s, so it cannot be restored.", error)
                self._is_exact = False
        model.set_parameters(unpack(state["optimizers"]), exact_match=False, device=model.device)
        self._noise = {name: own for name, own in state["model"].items() if name == "action_noise"}
        if normalizer := model.get_vec_normalize_env():
            attributes.restore(normalizer, state["normalizer"])
        if self._replay:
            self._replay.load_state_dict(state["replay"])
        for env, own in zip(self._envs.recorded, state["envs"], strict=True):
            env.load_state_dict(own)
        if any(env.is_over for env in self._envs.recorded):  # it could not be played again
            model._last_obs = None  # so that `learn` resets them all
        self._logger.restore(state["logger"])
        self._logged_at, self._updates = state["logged_at"], model._n_updates
        self._generators = unpack(state["generators"])
