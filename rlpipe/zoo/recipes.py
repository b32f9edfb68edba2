"""An entry's keys and their types, with the defaults that Stable-Baselines3 2.9 would use."""

from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from rlpipe.core.errors import ConfigError
from rlpipe.core.fields import (
    AnyCase,
    Count,
    Fraction,
    NonNegative,
    Number,
    Positive,
    PositiveCount,
    Section,
    Widths,
)
from rlpipe.zoo import expressions

_EXPRESSIONS = ("policy_kwargs", "normalize", "replay_buffer_class", "replay_buffer_kwargs")
_Own = TypeVar("_Own", bound="Recipe")


class Rate(NamedTuple):
    start: float
    falls: bool = False  # to 0, in a straight line over the whole run


def _rate(value: Any) -> Rate:
    falls = isinstance(value, str) and value.lower().startswith("lin_")
    try:
        return Rate(TypeAdapter(Positive).validate_python(value[4:] if falls else value), falls)
    except ValidationError:
        raise ValueError("must be a number above 0, or lin_ and such a number") from None


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [] if value is None else [value]


def _in_steps(value: Any) -> Any:
    return value[0] if isinstance(value, list) and value[1:] == ["step"] else value


def _by_network(value: Any) -> Any:
    """`net_arch` as widths for the policy, `pi`, and for the critics, `vf` or `qf`."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        return value[0]  # as before SB3 1.8
    return dict.fromkeys(("pi", "vf", "qf"), value) if isinstance(value, list) else value


def _noise(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


Scheduled = Annotated[Rate, BeforeValidator(_rate)]
Frequency = Annotated[
    PositiveCount | tuple[PositiveCount, Literal["episode"]], BeforeValidator(_in_steps)
]
WidthsByNetwork = Annotated[dict[Literal["pi", "vf", "qf"], Widths], BeforeValidator(_by_network)]
Noise = Annotated[Literal["normal", "ornstein_uhlenbeck"] | None, BeforeValidator(_noise)]


class Open(Section):
    """Keys that it does not declare are kept, so that they can be passed on or named."""

    model_config = ConfigDict(extra="allow")

    @property
    def others(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Normalize(Open):
    norm_obs: bool = True
    norm_reward: bool = True


def _normalize(value: Any) -> Any:
    return dict.fromkeys(Normalize.model_fields, value) if isinstance(value, bool) else value


class Recipe(Open):
    """The keys that RL Zoo reads itself. It gives all others to the algorithm."""

    n_timesteps: PositiveCount
    n_envs: PositiveCount = 1
    policy: str = "MlpPolicy"
    normalize: Annotated[Normalize, BeforeValidator(_normalize)] = Normalize(
        norm_obs=False, norm_reward=False
    )
    frame_stack: PositiveCount | None = None
    env_wrapper: Annotated[list[Any], BeforeValidator(_as_list)] = []
    env_kwargs: dict[str, Any] = {}
    noise_type: Noise = None
    noise_std: NonNegative | None = None

    @property
    def has_cnn(self) -> bool:
        return self.policy.lower().startswith("cnn")


class Networks(Open):
    """`policy_kwargs`. None is the algorithm's own default."""

    net_arch: WidthsByNetwork | None = None
    activation_fn: str | None = None


class Algorithm(Recipe):
    gamma: Fraction = 0.99
    policy_kwargs: Networks = Networks()


class OffPolicy(Algorithm):
    learning_rate: Scheduled = Rate(3e-4)
    buffer_size: PositiveCount = 1_000_000
    learning_starts: Count = 100
    batch_size: PositiveCount = 256
    tau: Fraction = 0.005
    train_freq: Frequency = 1
    gradient_steps: PositiveCount | Literal[-1] = 1
    n_steps: PositiveCount = 1


class DQN(OffPolicy):
    learning_rate: Scheduled = Rate(1e-4)
    batch_size: PositiveCount = 32
    tau: Fraction = 1.0
    train_freq: Frequency = 4
    target_update_interval: PositiveCount = 10_000
    exploration_fraction: NonNegative = 0.1
    exploration_initial_eps: Fraction = 1.0
    exploration_final_eps: Fraction = 0.05
    max_grad_norm: Positive = 10


class SAC(OffPolicy):
    ent_coef: Annotated[
        NonNegative | Annotated[str, Field(pattern=r"^auto(_\d*\.?\d+(e-?\d+)?)?$")], AnyCase
    ] = "auto"
    target_entropy: Annotated[Number | Literal["auto"], AnyCase] = "auto"
    target_update_interval: PositiveCount = 1


class TQC(SAC):
    top_quantiles_to_drop_per_net: Count = 2


class DDPG(OffPolicy):
    learning_rate: Scheduled = Rate(1e-3)


class TD3(DDPG):
    policy_delay: PositiveCount = 2
    target_policy_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5


class PPO(Algorithm):
    learning_rate: Scheduled = Rate(3e-4)
    n_steps: PositiveCount = 2048
    batch_size: PositiveCount = 64
    n_epochs: PositiveCount = 10
    gae_lambda: Fraction = 0.95
    clip_range: Scheduled = Rate(0.2)
    ent_coef: NonNegative = 0.0
    max_grad_norm: Positive = 0.5
    target_kl: Positive | None = None


def read(kind: type[_Own], values: dict[str, Any]) -> _Own:
    """An entry's values as a recipe of that kind, or a `ConfigError` that names the key."""
    texts = {key: values[key] for key in _EXPRESSIONS if isinstance(values.get(key), str)}
    values = {key: x for key, x in values.items() if x is not None or not key.endswith("_kwargs")}
    parsed = values | {key: expressions.read(key, text) for key, text in texts.items()}
    try:
        recipe = kind.model_validate(parsed)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"][: 2 if first["loc"][0] in _EXPRESSIONS else 1]))
        problem = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
        problem = {"missing": "it is missing", "model_type": "must be a dict"}.get(
            first["type"], problem
        )
        raise ConfigError(f"{key}: {problem}.") from None
    if (recipe.noise_type is None) != (recipe.noise_std is None):
        raise ConfigError("noise_type and noise_std go together, and one of them is missing.")
    return recipe
