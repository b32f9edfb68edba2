"""The `trainer` section, and which other keys each trainer has a use for."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from rlpipe.core.fields import Added, AnyCase, Name, Section

BUILTIN = "builtin"
# What only rlpipe's own agents read. Other trainers have their settings in `trainer.kwargs`.
FOR_OWN_AGENTS = (
    *("agent", "replay", "exploration", "schedules", "extensions", "backend"),
    *("train.warmup_steps", "train.batch_size", "train.frequency", "train.gradient_steps"),
)
_SHAPING = ("env.normalize_observations", "env.normalize_rewards", "env.reward_clip")
_STEPPING = ("env.num_envs", "env.vector", "env.subprocess", "env.processes", "env.worker_timeout")
_OWN_LOOP = (*_SHAPING, *_STEPPING, "env.action_mask")
_WHILE_TRAINING = (
    *("eval.every", "eval.unit", "early_stop", "checkpoint"),
    *("train.episodes", "tracking.step_interval"),
)


class Kind(NamedTuple):
    keys: tuple[str, ...] = ()  # of the `trainer` section. It needs the first, and has `kwargs`
    lacks: tuple[str, ...] = ()  # keys and sections elsewhere, beside `FOR_OWN_AGENTS`


KINDS = {
    BUILTIN: Kind(),
    "sb3": Kind(("algorithm", "policy"), ("train.episodes", "weights", "env.vector")),
    "function": Kind(("target",), (*_OWN_LOOP, "eval.deterministic", "weights", "device")),
    "script": Kind(
        ("command", "folder", "return_tag", "policy_file"),
        (*_OWN_LOOP, *_WHILE_TRAINING, "eval.episodes", "weights", "device", "threads"),
    ),
    "fixed": Kind(
        ("target",), (*_SHAPING, *_STEPPING, *_WHILE_TRAINING, "train.steps", "weights", "device")
    ),
}


def _as_arguments(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError(
            "must be a list of arguments, such as [python,train.py]. No shell reads it"
        )
    return [str(word) for word in value] if isinstance(value, list) else value


class TrainerSection(Section):
    name: Annotated[Literal[*KINDS], AnyCase, Added(before=BUILTIN)] = BUILTIN  # type: ignore[valid-type]
    algorithm: Name | None = None
    policy: Name | None = None
    target: Annotated[str, Field(min_length=1)] | None = None
    command: Annotated[list[str] | None, BeforeValidator(_as_arguments)] = None
    folder: Annotated[str, Field(min_length=1)] = "{out}"
    return_tag: Name | None = None
    policy_file: Annotated[str, Field(min_length=1)] | None = None
    kwargs: dict[str, Any] = {}

    @property
    def is_builtin(self) -> bool:
        return bool(self.name == BUILTIN)

    @property
    def is_script(self) -> bool:
        return bool(self.name == "script")

    @property
    def gives_policy(self) -> bool:
        """If not, nothing is gated, and no environment is made."""
        return not self.is_script or bool(self.policy_file)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in KINDS[self.name].keys[:1]:
            if not getattr(self, key):
                raise ValueError(f"trainer.{key} is needed with trainer={self.name}")
        return self


def lacked_by(name: str) -> list[str]:
    """The keys and sections that cannot apply with this trainer."""
    kind = KINDS.get(name, Kind())
    own = ("name",) if name == BUILTIN else ("name", "kwargs", *kind.keys)
    others = [f"trainer.{key}" for key in TrainerSection.model_fields if key not in own]
    return others if name == BUILTIN else [*others, *FOR_OWN_AGENTS, *kind.lacks]


def names_a_class(key: str) -> bool:
    """Whether text under this key of SB3's arguments is a class's import path."""
    return key.endswith(("_class", "activation_fn"))
