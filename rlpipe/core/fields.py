"""The kinds of value and section that the config schema and the algorithms' options are made of."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WrapValidator,
    model_serializer,
    model_validator,
)

from rlpipe.core.limits import MAX_COUNT, MAX_LAYERS, MAX_REPEATS, MAX_WIDTH


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    if isinstance(value, str) and "e" in value.lower():  # 1e5, by way of ${oc.env:...}
        with suppress(ValueError):
            return float(value)
    return value


def _whole_number(value: Any) -> Any:
    """Pydantic takes 1e5 for an integer too, but not 1e30, which has to reach its limit's check."""
    number = _number(value)
    return int(number) if isinstance(number, float) and number.is_integer() else number


def at_most(limit: int) -> AfterValidator:
    def check(value: int) -> int:
        if value > limit:
            raise ValueError(f"it is past the limit of {limit:,}")
        return value

    return AfterValidator(check)


def or_auto(kind: str) -> WrapValidator:
    """Gives a key that is `auto` or of that kind one message, where Pydantic would have two."""

    def check(value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(value.lower() if isinstance(value, str) else value)
        except ValidationError:
            raise ValueError(f"must be auto, or {kind}") from None

    return WrapValidator(check)


AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Number = Annotated[float, BeforeValidator(_number)]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_number)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(_number)]
Seed = Annotated[int, Field(ge=0), BeforeValidator(_whole_number)]
Count = Annotated[Seed, at_most(MAX_COUNT)]
PositiveCount = Annotated[int, Field(ge=1), BeforeValidator(_whole_number), at_most(MAX_COUNT)]
# How often something is done in one go, or how many rows it takes.
Repeats = Annotated[PositiveCount, at_most(MAX_REPEATS)]
Width = Annotated[PositiveCount, at_most(MAX_WIDTH)]  # of a layer
Widths = Annotated[list[Width], Field(max_length=MAX_LAYERS)]
Unit = Annotated[Literal["step", "episode"], AnyCase]
Name = Annotated[str, Field(min_length=1, max_length=250)]


def with_target(value: Any) -> Any:
    if not isinstance(value, dict) or not isinstance(value.get("_target_"), str):
        raise ValueError("needs a _target_, such as package.Class")
    return value


Target = Annotated[dict[str, Any], BeforeValidator(with_target)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Added(NamedTuple):
    """Marks a config key that rlpipe 0.1.0 lacks: `Annotated[float, Added(before=0.0)]`."""

    before: Any  # the value that runs from before the key behave as if they had


def added_keys(model: type[BaseModel]) -> dict[str, Any]:
    """A section's keys that are marked as `Added`, each with its value from before."""
    return {
        key: mark.before
        for key, field in model.model_fields.items()
        for mark in field.metadata
        if isinstance(mark, Added)
    }


class Pluggable(Section):
    """A section that may name a user's class in `_target_`. Unknown keys are then its arguments.

    So are `Added` keys, or rlpipe would take an argument from a plug-in whenever it gained a key.
    """

    model_config = ConfigDict(extra="allow")

    @property
    def plug_in(self) -> dict[str, Any] | None:
        """The `_target_` with its arguments, if there is one."""
        return self.model_extra if self.model_extra and "_target_" in self.model_extra else None

    @model_validator(mode="wrap")
    @classmethod
    def _leave_added_keys_to_a_plug_in(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        if not (isinstance(values, dict) and "_target_" in values):
            return validate(values)
        arguments = {key: values[key] for key in added_keys(cls) if key in values}
        section = validate({key: value for key, value in values.items() if key not in arguments})
        assert section.model_extra is not None
        section.model_extra.update(arguments)
        return section

    @model_serializer(mode="wrap")
    def _dump_added_keys_only_if_given(self, dump: Callable[[Self], dict[str, Any]]) -> Any:
        if not self.plug_in:
            return dump(self)
        added = added_keys(type(self))
        plain = {key: value for key, value in dump(self).items() if key not in added}
        return plain | {key: self.plug_in[key] for key in added if key in self.plug_in}
