"""Makes the built-in trainer: agents with their environments, in lockstep or in workers."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from gymnasium import Wrapper

from rlpipe.agents.agent import Agent
from rlpipe.algorithms.registry import ALGORITHMS
from rlpipe.config.coherence import refuse_what_the_agent_lacks
from rlpipe.config.schema import Config
from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy
from rlpipe.core.protocols import Reporter, State, Stateful
from rlpipe.core.seeds import EpisodeSeeds, generator
from rlpipe.core.trainer import TrainerInfo
from rlpipe.envs.actions import NO_AGENT_FITS, action_kind, actions_for
from rlpipe.envs.beneath import layers
from rlpipe.envs.collector import Collector
from rlpipe.envs.make import Env
from rlpipe.envs.optional_hooks import episode_split
from rlpipe.envs.spaces import Observations
from rlpipe.extensions.base import ExtendedAgent
from rlpipe.extensions.curriculum import Curriculum, Staged
from rlpipe.runner.assembly import learner
from rlpipe.runner.assembly.agent import build_agent, freeze
from rlpipe.runner.assembly.backend import choose_backend, thread_limit
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.assembly.recipes import stages
from rlpipe.runner.assembly.trainers import Setup
from rlpipe.runner.assembly.vector import vector_collector
from rlpipe.runner.initial_weights import persisted_path
from rlpipe.store.policy_file import read_policy
from rlpipe.trainers.builtin.hogwild import Hogwild
from rlpipe.trainers.builtin.lockstep import Lockstep
from rlpipe.trainers.builtin.trainer import BuiltinTrainer, Driver


def make(setup: Setup) -> BuiltinTrainer:
    config, seed, environments, cleanup, *_ = setup
    env = environments.main
    _check_actions(config, env)
    refuse_what_the_agent_lacks(config)
    encoder = learner.encoder(config, env.observation_space)
    chosen: State = {}
    if encoder and "images" in encoder and _begins_from_weights_without_a_cnn(setup):
        encoder, chosen = None, {"agent.cnn_for_parts": False}
        options = config.agent.model_copy(update={"cnn_for_parts": False})
        config = config.model_copy(update={"agent": options})
    backend, device, reason = choose_backend(config, has_encoder=bool(encoder))
    chosen |= {"backend": backend, "device": device}
    config = config.model_copy(update={"backend": backend, "device": device})
    cleanup.enter_context(thread_limit(backend, config.threads))

    builder, replay = _Builder(config, environments, cleanup), None
    parts: dict[str, Stateful] = {}
    reporters: list[Reporter] = []
    driver: Driver
    if config.extensions.self_play.enabled:
        from rlpipe.runner.assembly.extensions import population  # imports Numba

        count = config.extensions.self_play.population
        seeds = generator(seed, "population").integers(2**31, size=count).tolist()
        driver = members = population(config, [builder.lockstep(own, seed) for own in seeds])
        reporters.append(members)
    elif config.agent.workers > 1:
        driver = builder.hogwild(seed)
    else:
        curriculum = _curriculum(config) if config.extensions.curriculum.enabled else None
        if curriculum:
            parts["curriculum"] = curriculum
            reporters.append(curriculum)
        driver = builder.lockstep(seed, seed, curriculum)
        replay = driver.agent.replay
    return BuiltinTrainer(
        info=TrainerInfo(config.agent.name, backend, reason, chosen),
        driver=driver,
        freeze=builder.freeze,
        replay=replay,
        parts=parts | driver.parts(),
        reporters=reporters,
    )


def _begins_from_weights_without_a_cnn(setup: Setup) -> bool:
    """Those that `weights.persist` passes on must stay usable, though the default has changed."""
    config, path = setup.config, persisted_path(setup.environments)
    if (
        not (path and path.exists() and config.agent.network == "auto")
        or setup.folder.read_manifest()
    ):
        return False
    return not read_policy(path).get("network", {}).get("encoder")


def _check_actions(config: Config, env: Env) -> None:
    if (kind := action_kind(env.action_space)) not in config.agent.ACTIONS:
        fitting = [f"agent={name}" for name, known in ALGORITHMS.items() if kind in known.ACTIONS]
        hint = f"Use {' or '.join(fitting)}." if fitting else NO_AGENT_FITS
        whose = "whose actions are"
        for layer in layers(env):
            if isinstance(layer, Wrapper) and layer.action_space != layer.env.action_space:
                whose = f"since the wrapper {type(layer).__name__} makes its actions"
                break
        raise ConfigError(
            f"agent={config.agent.name} cannot act in {config.env.id}, {whose} "
            f"{env.action_space}. {hint}"
        )


def _curriculum(config: Config) -> Curriculum:
    options, count = config.extensions.curriculum, len(stages(config))
    promote_at = options.promote_at and (options.promote_at * count)[: count - 1]
    if options.stages:
        return Curriculum(count, promote_at, options.window, options.collapse)
    # Returns under different step limits do not compare, and a short limit may pay nothing.
    longest = None if promote_at else 5 * options.window
    return Curriculum(count, promote_at, options.window, 0, longest)


class _Builder:
    def __init__(self, config: Config, environments: Environments, cleanup: ExitStack) -> None:
        env = environments.main
        self._config, self._cleanup, self._unused = config, cleanup, [env]
        self._spaces = env.observation_space, env.action_space
        self._observations = Observations(env.observation_space)
        self._actions = actions_for(env.action_space, config.env.action_mask)
        self._blueprint = learner.blueprint(config, self._observations, self._actions)
        self._environments = environments
        self._make_env = environments.training
        self._trained_on = set(episode_split(env).training)

    def freeze(self, agent: Agent, step: int) -> Policy:
        return freeze(self._config, self._observations, sorted(self._trained_on), agent, step)

    def lockstep(self, seed: int, run_seed: int, curriculum: Curriculum | None = None) -> Lockstep:
        """One agent with its environments. In a population, `seed` is the member's own."""
        config = self._config
        agent = self._agents(seed)(0)
        if isinstance(agent, ExtendedAgent):
            from rlpipe.runner.assembly import extensions  # imports Numba

            make_env = partial(self._env, bounded=True)
            extensions.attach(config, seed, run_seed, agent, make_env, self.freeze)
        count = config.env.num_envs
        if config.env.vector:
            return Lockstep(agent, vector_collector(self._environments, seed, self._cleanup))
        if curriculum:
            envs: list[Env] = [Staged(self._stages(), curriculum, n) for n in range(count)]
        elif config.env.subprocess:
            envs = list(self._environments.in_subprocesses())
        else:
            envs = [self._unused.pop() if self._unused else self._env() for _ in range(count)]
        seeds = [EpisodeSeeds(seed, "train", index, count) for index in range(count)]
        return Lockstep(agent, self._collector(envs, seeds))

    def hogwild(self, seed: int) -> Hogwild:
        make_agent, count = self._agents(seed), self._config.agent.workers

        def in_worker(index: int, its_cleanup: ExitStack) -> Lockstep:
            env = its_cleanup.enter_context(self._make_env())
            seeds = EpisodeSeeds(seed, "train", index, count)
            return Lockstep(make_agent(index), self._collector([env], [seeds]))

        drivers = [partial(in_worker, index) for index in range(count)]
        return Hogwild(make_agent(0), drivers, self._config.env.worker_timeout, self._cleanup)

    def _collector(self, envs: list[Env], seeds: list[EpisodeSeeds]) -> Collector:
        return Collector(envs, seeds, self._config.env.metrics, self._config.env.action_mask)

    def _agents(self, seed: int) -> Callable[[int], Agent]:
        """A function that makes each worker's agent, all around the same learner."""
        shared = learner.build_learner(self._config, self._blueprint, seed)
        return partial(build_agent, self._config, seed, self._observations, self._actions, shared)

    def _env(self, stage: int = -1, bounded: bool = False) -> Env:
        return self._cleanup.enter_context(self._make_env(stage=stage, bounded=bounded))

    def _stages(self) -> list[Env]:
        envs = [self._env(stage) for stage in range(len(stages(self._config)))]
        for env in envs:
            _check_actions(self._config, env)
            if (env.observation_space, env.action_space) != self._spaces:
                raise ConfigError("extensions.curriculum.stages must all have the same spaces.")
            self._trained_on.update(episode_split(env).training)
        return envs
