"""The `agent.*` keys that algorithms share, and what each algorithm says about itself.

An algorithm's own `options.py` subclasses one of these. Like this module, it imports neither
torch nor Numba, since every command loads it.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from rlpipe.agents.agent import Agent
from rlpipe.agents.off_policy import OffPolicyAgent
from rlpipe.algorithms import search
from rlpipe.core.fields import (
    Added,
    AnyCase,
    Fraction,
    Pluggable,
    Positive,
    PositiveCount,
    Repeats,
    Width,
    Widths,
    with_target,
)
from rlpipe.core.protocols import State
from rlpipe.networks.spec import ACTIVATIONS, INITS
from rlpipe.replay.uniform import Layout, UniformReplay

ConfigValues = Mapping[str, Any]  # the whole config, by dotted key
Rho = Annotated[Positive, Field(le=1)]
Activation = Annotated[Literal[*ACTIVATIONS], AnyCase]  # type: ignore[valid-type]
Init = Annotated[Literal[*INITS], AnyCase]  # type: ignore[valid-type]
BATCHED_KEYS = ("train.batch_size", "env.num_envs", "env.vector", "env.subprocess", "env.processes")


class AgentSetup(NamedTuple):
    """What the rest of the config gives an algorithm to make its agent from."""

    common: dict[str, Any]  # the fields of `Agent`
    batch_size: int
    frequency: int
    gradient_steps: int
    replay_layout: Layout
    make_replay: Callable[[], UniformReplay]  # the buffer that `replay=` chooses
    off_policy_agent: type[OffPolicyAgent]  # a subclass of it, if extensions are on
    worker: int  # which of the algorithm's `workers` this agent is, from 0
    has_encoder: bool  # a CNN or the user's own, before the dense layers


def _network(value: Any) -> Any:
    if isinstance(value, dict):
        return with_target(value)
    if str(value).lower() not in ("auto", "mlp", "cnn"):
        raise ValueError("must be auto, mlp, cnn, or have a _target_")
    return value.lower()


class AgentOptions(Pluggable):
    """The `agent` section of the config. docs/configuration.md gives the keys' meanings."""

    LEARNERS: ClassVar[str]  # the folder whose `reference.py` and `fused.py` it learns with
    ACTIONS: ClassVar[tuple[str, ...]]  # the kinds of action space that it takes
    EXPLORATIONS: ClassVar[tuple[str, ...]]  # the choices of `exploration=` that fit it
    USES: ClassVar[tuple[str, ...]] = ()  # the keys that apply to it, of those that only some use
    HAS_Q_VALUES: ClassVar[bool] = False  # whether its actor values each Discrete action
    KNOWN_AS: ClassVar[dict[str, str]] = {}  # its own keys, by other libraries' names for them
    SCHEDULED: ClassVar[tuple[str, ...]] = ("step_size",)  # its keys that may have a schedule

    name: Annotated[str, AnyCase]
    step_size: Positive = 1e-3
    discount: Fraction = 0.99
    hidden: Widths = [64, 64]
    activation: Annotated[Activation, Added(before="relu")] = "relu"
    layer_norm: Annotated[bool, Added(before=False)] = False
    init: Annotated[Init, Added(before="uniform")] = "uniform"
    network: Annotated[str | dict[str, Any], BeforeValidator(_network)] = "auto"
    convolutions: list[tuple[Width, Width, Width]] | None = None
    cnn_for_parts: Annotated[bool, Added(before=False)] = True
    scale_bytes: Annotated[bool, Added(before=False)] = True
    gradient_limit: Positive | None = 40.0
    gradient_clip: Annotated[Literal["norm", "value"], AnyCase] = "norm"
    # Keys that were given, but are other algorithms'. They are warned of or refused, never stored.
    _foreign_keys: dict[str, Any] = {}

    @property
    def foreign_keys(self) -> dict[str, Any]:
        return self._foreign_keys

    @property
    def samples_actions(self) -> bool:
        """Whether its actor is random even without an exploration strategy."""
        return False

    @property
    def workers(self) -> int:
        """How many agents share its learner. Several each get a process."""
        return 1

    @property
    def measures_bytes(self) -> bool:
        """Whether bytes are scaled by the values seen. Workers cannot share such statistics."""
        return self.scale_bytes and self.workers == 1

    def needs_torch(self) -> list[str]:
        """The keys whose values its fused learner cannot serve."""
        return []

    def check(self, config: ConfigValues) -> None:
        """Raises `ConfigError` if its keys do not go with the rest of the config."""

    def check_encoder(self, encoder: State | None) -> None:
        """Raises `ConfigError` if its keys do not go with the run's encoder, or with none."""

    def warnings(self, config: ConfigValues) -> Iterator[str]:
        """A sentence for each setting that is allowed, but can hardly be meant."""
        yield from ()

    def idle_keys(self) -> Iterator[tuple[tuple[str, ...], str]]:
        """Those of its keys that its other values leave without effect, each group with why."""
        if self.gradient_limit is None:
            yield ("gradient_clip",), "there is no limit"
        if not (self.hidden or getattr(self, "critic_hidden", None)):
            yield ("layer_norm",), "there is no hidden layer"

    def search_space(self, config: ConfigValues) -> search.Ranges:
        """What `rlpipe sweep` tunes if it is given no file."""
        steps = search.steps_of(config)
        own = {
            "agent.step_size": search.step_sizes(steps),
            "agent.discount": search.discounts(steps),
        }
        return own | search.exploration(config)

    def blueprint_values(self) -> dict[str, Any]:
        """The fields of the `Blueprint` that it sets by its own keys."""
        return {}

    def make_agent(self, setup: AgentSetup) -> Agent:
        raise NotImplementedError


class CriticOptions(AgentOptions):
    """The keys of an algorithm that values its policy with networks of their own."""

    critic_hidden: Annotated[Widths | None, Added(before=None)] = None
    critic_step_size: Annotated[Positive | None, Added(before=None)] = None

    def blueprint_values(self) -> dict[str, Any]:
        hidden = None if self.critic_hidden is None else tuple(self.critic_hidden)
        own = {"critic_hidden": hidden, "critic_step_size": self.critic_step_size}
        return super().blueprint_values() | own


class OffPolicyOptions(AgentOptions):
    """The keys of an algorithm that learns from replay, and has target networks."""

    USES = (*BATCHED_KEYS, "replay", "train.frequency", "train.gradient_steps", "agent._target_")
    KNOWN_AS = {"tau": "rho"}

    target_sync_interval: PositiveCount = 1
    target_sync_unit: Annotated[Literal["step", "update"], AnyCase, Added(before="step")] = "step"
    rho: Rho = 0.005
    n_step: Repeats = 1

    def search_space(self, config: ConfigValues) -> search.Ranges:
        return super().search_space(config) | {"agent.rho": search.rhos(self.target_sync_interval)}

    def blueprint_values(self) -> dict[str, Any]:
        return {"rho": self.rho}

    def make_agent(self, setup: AgentSetup) -> OffPolicyAgent:
        return setup.off_policy_agent(
            **setup.common,
            replay=setup.make_replay(),
            discount=self.discount,
            n_step=self.n_step,
            batch_size=setup.batch_size,
            frequency=setup.frequency,
            gradient_steps=setup.gradient_steps,
            target_sync_interval=self.target_sync_interval,
            syncs_by_updates=self.target_sync_unit == "update",
        )
