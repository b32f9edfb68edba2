"""The config's keys, with their types, ranges and defaults. docs/configuration.md has the meanings.

The `agent.*` keys are in each algorithm's `options.py`.
"""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, model_validator

from rlpipe.algorithms.options import AgentOptions
from rlpipe.config.agent_keys import agent_options
from rlpipe.config.extension_schema import Extensions
from rlpipe.config.limits import check_path
from rlpipe.config.trainer_keys import TrainerSection, lacked_by
from rlpipe.core.fields import (
    Added,
    AnyCase,
    Count,
    Fraction,
    Name,
    NonNegative,
    Number,
    Pluggable,
    Positive,
    PositiveCount,
    Repeats,
    Section,
    Seed,
    Target,
    Unit,
    at_most,
)
from rlpipe.core.limits import MAX_PROCESSES, MAX_REPEATS
from rlpipe.core.progress import Budget
from rlpipe.core.trees import flatten

DEFAULT_EPISODES = 1000
MAX_ENVS = 1024
PLUGGABLE = ("agent", "replay", "exploration")
GROUPS = ("trainer", *PLUGGABLE)  # the sections that are chosen by name
# The sections that take any keys.
METRIC_MAPS = ("env.metrics", "gate.require")
OPEN_MAPS = (*METRIC_MAPS, "schedules")  # in which a new key needs no plus, and null removes one
USER_MAPS = (
    *("env.kwargs", "eval.env.kwargs", "gate.env.kwargs", "trainer.kwargs"),
    *("run.tags", "callbacks", *OPEN_MAPS),
)
TEXT_KEYS = (  # whose values stay text, even if they look like numbers
    "run.dir",
    "run.name",
    "run.tags",
    "env.id",
    "tracking.uri",
    "tracking.experiment",
    *("trainer.target", "trainer.folder", "trainer.return_tag", "trainer.policy_file"),
    "eval.metric",
    "gate.baseline",
    "publish.model_name",
    "publish.alias",
    "weights.init",
    "weights.persist",
    "weights.dir",
)


def _without_nulls(values: Any) -> Any:
    """In the `OPEN_MAPS`, null takes out an entry that an experiment has set, or all of them."""
    if not isinstance(values, dict):
        return {} if values is None else values
    return {str(name): value for name, value in values.items() if value is not None}


ProcessCount = Annotated[PositiveCount, Field(le=MAX_PROCESSES)]
Episodes = Annotated[Count, at_most(MAX_REPEATS)]
Folder = Annotated[str, Field(min_length=1), AfterValidator(check_path)]
Curve = Annotated[Literal["linear", "cosine", "exponential", "constant"], AnyCase]
Reduction = Annotated[Literal["last", "sum", "mean", "min", "max"], AnyCase]


class Run(Section):
    dir: Folder | None = None
    name: Name | None = None
    tags: dict[str, Any] = {}


class Env(Section):
    id: str = "CartPole-v1"
    kwargs: dict[str, Any] = {}
    wrappers: list[Target] = []
    metrics: Annotated[dict[str, Reduction], BeforeValidator(_without_nulls)] = {}
    action_mask: Annotated[bool, Added(before=False)] = False
    num_envs: Annotated[PositiveCount, Field(le=MAX_ENVS)] = 1
    vector: Annotated[bool, Added(before=False)] = False
    subprocess: bool = False
    processes: Annotated[ProcessCount | None, Added(before=None)] = None
    single_instance: Annotated[bool, Added(before=False)] = False
    worker_timeout: Annotated[Positive, Field(le=1e6)] = 60.0
    step_limit: Count | None = None
    normalize_observations: bool = False
    normalize_rewards: bool = False
    reward_clip: tuple[Number, Number] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.reward_clip and self.reward_clip[0] >= self.reward_clip[1]:
            raise ValueError("env.reward_clip is [min,max], and min must be below max")
        if self.vector and (self.subprocess or self.single_instance):
            other = "env.subprocess" if self.subprocess else "env.single_instance"
            raise ValueError(f"env.vector and {other} both say how to step. Choose one")
        if self.single_instance and (self.subprocess or self.num_envs > 1):
            raise ValueError("env.single_instance needs env.num_envs=1 and env.subprocess=false")
        if "max_episode_steps" in self.kwargs:
            raise ValueError("env.kwargs.max_episode_steps: use env.step_limit instead")
        return self


class Replay(Pluggable):
    name: Annotated[Literal["uniform", "prioritized"], AnyCase] = "uniform"
    capacity: PositiveCount = 100_000
    alpha: Fraction = 0.6
    beta_start: Fraction = 0.4
    beta_end: Fraction = 1.0
    beta_steps: PositiveCount = 100_000
    priority_epsilon: Positive = 1e-6


class Exploration(Pluggable):
    name: Annotated[
        Literal["epsilon_greedy", "boltzmann", "gaussian", "ornstein_uhlenbeck", "none"], AnyCase
    ] = "none"
    schedule: Curve = "linear"
    start: NonNegative = 1.0
    end: NonNegative = 0.01
    decay: PositiveCount = 10_000
    unit: Unit = "step"
    theta: Fraction = 0.15

    @property
    def is_on(self) -> bool:
        return self.name != "none" or bool(self.plug_in)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in ("start", "end") if self.name == "epsilon_greedy" and not self.plug_in else ():
            if getattr(self, key) > 1:
                raise ValueError(f"exploration.{key} is a probability, so it is at most 1")
        if self.schedule == "exponential" and not (self.start and self.end):
            raise ValueError(
                "exploration.start and exploration.end must be above 0 for an exponential schedule"
            )
        return self


class KeySchedule(Section):
    """Takes one of the agent's keys from its own value to `end`, in `decay` steps."""

    schedule: Curve = "linear"
    end: NonNegative = 0.0
    decay: PositiveCount

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if isinstance(values, dict) and "start" in values:
            raise ValueError("it has no start, since it starts at the agent's own value")
        if isinstance(values, dict) and (unknown := values.keys() - cls.model_fields.keys()):
            raise ValueError(f"takes schedule, end and decay, and not {unknown.pop()}")
        if not isinstance(values, dict) or "decay" not in values:
            raise ValueError("needs its length in steps, as in {schedule:linear,end:0,decay:1e6}")
        return values


class Train(Section):
    steps: PositiveCount | None = None
    episodes: PositiveCount | None = None
    max_seconds: Positive | None = None
    warmup_steps: Count = 1000
    batch_size: Repeats = 64
    frequency: PositiveCount = 1
    gradient_steps: Repeats = 1
    log_frequency: Count = 10

    @property
    def budget(self) -> Budget:
        return Budget(self.steps, self.episodes or (None if self.steps else DEFAULT_EPISODES))


class EvalEnv(Section):
    kwargs: dict[str, Any] = {}
    wrappers: list[Target] | None = None
    step_limit: PositiveCount | None = None


class Eval(Section):
    every: Count = 5000
    unit: Unit = "step"
    episodes: Episodes = 10
    metric: Annotated[Name, Added(before="return")] = "return"
    goal: Annotated[Literal["max", "min"], AnyCase, Added(before="max")] = "max"
    deterministic: bool = True
    video: bool = False
    env: EvalEnv = Field(default_factory=EvalEnv)

    @property
    def enabled(self) -> bool:
        return bool(self.every and self.episodes)


class EarlyStop(Section):
    reward_threshold: Number | None = None
    confirmations: PositiveCount = 2
    patience: PositiveCount | None = None
    min_improvement: NonNegative = 0.01
    monitor: Annotated[Literal["eval", "train"], AnyCase] = "eval"

    @property
    def watches_evaluations(self) -> bool:
        return self.monitor == "eval" and (self.reward_threshold, self.patience) != (None, None)


class GateEnv(Section):
    kwargs: dict[str, Any] = {}


class Requirement(Section):
    min: Number | None = None
    max: Number | None = None
    worst: Number | None = None

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        values = values if isinstance(values, dict) else {}
        if unknown := values.keys() - cls.model_fields.keys():
            raise ValueError(f"takes min, max and worst, and not {unknown.pop()}")
        return values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("needs a min or a max, as in {min: 0.9}")
        if self.min is not None and self.max is not None:
            if self.min > self.max:
                raise ValueError("its min is above its max")
            if self.worst is not None:
                raise ValueError("worst goes with a min or with a max, and not with both")
        return self


class Gate(Section):
    min_return: Number | None = None
    worst_return: Annotated[Number | None, Added(before=None)] = None
    require: Annotated[dict[str, Requirement], BeforeValidator(_without_nulls)] = {}
    episodes: Episodes = 100
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.95
    baseline: Annotated[str, Field(min_length=1)] | None = None
    margin: NonNegative = 0.0
    env: GateEnv = Field(default_factory=GateEnv)

    @property
    def has_bar(self) -> bool:
        """Whether there is anything to pass."""
        return bool(self.baseline or self.require or self.min_return is not None)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "return" in self.require:
            raise ValueError("gate.require.return: use gate.min_return instead")
        if self.episodes == 1:
            raise ValueError("gate.episodes must be at least 2 for an interval, or 0 for no gate")
        if "max_episode_steps" in self.env.kwargs:
            raise ValueError("gate.env.kwargs.max_episode_steps: use eval.env.step_limit instead")
        return self


class Checkpoint(Section):
    every: Count = 10_000
    unit: Unit = "step"
    keep_best: Count = 3


class Tracking(Section):
    enabled: bool = True
    uri: str | None = None
    experiment: Name | None = None
    step_interval: PositiveCount = 100
    tensorboard: Annotated[bool, Added(before=False)] = False


class Publish(Section):
    model_name: Name | None = None
    alias: Name = "champion"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if re.search(r"[/:@%?#\\]", self.model_name or ""):
            raise ValueError("publish.model_name cannot hold any of / : @ % ? # \\")
        if not re.fullmatch(r"(?!latest$|v\d+$)[\w\-]+", self.alias, re.ASCII | re.IGNORECASE):
            raise ValueError("publish.alias is letters, digits, _ and -, and not `latest` or `v1`")
        return self


class Weights(Section):
    init: Annotated[Annotated[str, Field(min_length=1)] | None, Added(before=None)] = None
    persist: Annotated[str, Field(max_length=100)] | None = None
    dir: Folder = "weights"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.persist is not None and not re.fullmatch(r"\w[\w.\- ]*", self.persist):
            raise ValueError("weights.persist is a plain name. Its folder is weights.dir")
        if self.init and self.persist:
            raise ValueError("weights.init and weights.persist both say where to begin. Choose one")
        return self


class Config(Section):
    seed: Seed | None = 0
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    backend: Annotated[Literal["auto", "torch", "fused"], AnyCase] = "auto"
    threads: Annotated[PositiveCount, Field(le=1024)] = 1
    run: Run = Field(default_factory=Run)
    env: Env = Field(default_factory=Env)
    trainer: TrainerSection = Field(default_factory=TrainerSection)
    agent: Annotated[SerializeAsAny[AgentOptions], BeforeValidator(agent_options)] = Field(
        default_factory=lambda: agent_options({})
    )
    replay: Replay = Field(default_factory=Replay)
    exploration: Exploration = Field(default_factory=Exploration)
    schedules: Annotated[dict[str, KeySchedule], BeforeValidator(_without_nulls)] = {}
    train: Train = Field(default_factory=Train)
    eval: Eval = Field(default_factory=Eval)
    early_stop: EarlyStop = Field(default_factory=EarlyStop)
    gate: Gate = Field(default_factory=Gate)
    checkpoint: Checkpoint = Field(default_factory=Checkpoint)
    tracking: Tracking = Field(default_factory=Tracking)
    publish: Publish = Field(default_factory=Publish)
    weights: Weights = Field(default_factory=Weights)
    extensions: Extensions = Field(default_factory=Extensions)
    callbacks: dict[str, Target | None] = {}

    def flat(self) -> dict[str, Any]:
        """Every value as JSON data, by its dotted key."""
        return flatten(self.model_dump(mode="json"))

    @property
    def evaluates(self) -> bool:
        """Whether the policy is evaluated before its gate."""
        return self.eval.enabled and "eval.episodes" not in lacked_by(self.trainer.name)

    @property
    def metric_names(self) -> set[str]:
        """The task metrics that the config names."""
        return {*self.env.metrics, *self.gate.require, self.eval.metric} - {"return"}


DEFAULTS = Config().model_dump(mode="json")
