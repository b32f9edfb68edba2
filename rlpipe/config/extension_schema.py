"""The config schema of each extension. docs/extensions.md explains the keys."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rlpipe.core.fields import (
    Added,
    AnyCase,
    Count,
    Fraction,
    Name,
    NonNegative,
    Number,
    Positive,
    PositiveCount,
    Repeats,
    Section,
    Widths,
)

AtLeastTwo = Annotated[PositiveCount, Field(ge=2)]


class Switched(Section):
    """An extension's section, with the `enabled` key that turns it on."""

    enabled: bool | None = None  # null is off too, but then no other key may be set

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"enabled"})


class Curriculum(Switched):
    stages: Annotated[list[dict[str, Any]], Field(min_length=2, max_length=100)] | None = None
    promote_at: Annotated[
        list[Number] | None,
        BeforeValidator(lambda x: x if x is None or isinstance(x, list) else [x]),
    ] = None
    window: Repeats = 20
    collapse: Fraction = 0.2

    @model_validator(mode="after")
    def _check(self) -> Self:
        limits = [stage.get("max_episode_steps", 1) for stage in self.stages or ()]
        if not all(
            type(limit) in (int, float) and limit >= 1 and limit % 1 == 0 for limit in limits
        ):
            raise ValueError(
                "extensions.curriculum.stages: max_episode_steps is a whole number above 0"
            )
        if self.promote_at and len(self.promote_at) not in (1, len(self.stages or range(3)) - 1):
            raise ValueError(
                "extensions.curriculum.promote_at is one number, or one for each of the stages "
                "but the last"
            )
        return self


class Curiosity(Switched):
    weight: Positive = 0.02
    step_size: Positive = 1e-3


class Contrastive(Switched):
    weight: Positive = 0.1
    frequency: PositiveCount = 4
    min_rank: NonNegative = 1.5


class Imagination(Switched):
    max_steps: Annotated[PositiveCount, Field(le=100)] = 5
    tolerance: Positive = 0.05
    updates_each: Repeats = 1
    ensemble: Annotated[PositiveCount, Field(le=32)] = 3
    hidden: Widths = [64, 64]
    step_size: Positive = 2e-3
    frequency: PositiveCount = 2


class Deliberation(Switched):
    threshold: Positive = 0.3
    depth: Annotated[PositiveCount, Field(le=100)] = 2


class Sorts(Switched):
    radius: Positive = 1.0
    max_sorts: Annotated[AtLeastTwo, Field(le=256)] = 32
    share: Annotated[Positive, Field(le=1)] = 0.5


class MetaController(Switched):
    cycle_steps: PositiveCount = 500
    episodes: Repeats = 3
    window: Annotated[Repeats, Field(ge=4)] = 20
    optimism: NonNegative = 0.5
    random_actions: Fraction = 0.3
    longest_repeat: Annotated[Repeats, Added(before=1)] = 1
    consolidation: Annotated[Repeats, Field(ge=2)] = 3


class Phase(Section):
    name: Name
    value: NonNegative = 1.0
    encoder: NonNegative = 1.0
    model: NonNegative = 1.0
    steps: PositiveCount | None = None
    patience: PositiveCount | None = None


class Plasticity(Switched):
    phases: Annotated[list[Phase], Field(min_length=1)] = [
        Phase(name="rapid", value=2, encoder=2, model=2, steps=4000),
        Phase(name="steady", patience=30),
        Phase(name="consolidation", value=0.5, encoder=0.25, model=0.5),
    ]
    window: Repeats = 10
    reset_every: Annotated[Count, Added(before=0)] = 0
    reset_share: Annotated[Positive, Field(le=1), Added(before=1.0)] = 1.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        *earlier, last = self.phases
        if last.steps or last.patience or not all(p.steps or p.patience for p in earlier):
            raise ValueError(
                "extensions.plasticity.phases: each needs steps or patience, except the last, "
                "which never ends"
            )
        return self


class ExpertGate(Switched):
    every: PositiveCount = 100
    temperature: Positive = 1.0
    min_entropy: Fraction = 0.5
    shrink_inputs: Annotated[NonNegative, Field(lt=1), Added(before=0.0)] = 0.0


class SelfPlay(Switched):
    population: Annotated[AtLeastTwo, Field(le=64)] = 3
    round_steps: PositiveCount = 500
    episodes: Repeats = 3
    topology: Annotated[Literal["top_k", "ring", "all_to_all"], AnyCase] = "top_k"
    top_k: PositiveCount = 1
    trajectories: PositiveCount = 2
    demonstration_rate: Fraction = 0.25
    shared_replay: Annotated[bool, Added(before=False)] = False
    random_rewards: Annotated[NonNegative, Added(before=0.0)] = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.top_k > (self.population if self.topology == "top_k" else 1):
            raise ValueError(
                "extensions.self_play.top_k is for topology=top_k, and is at most the population"
            )
        return self


class Extensions(Section):
    curriculum: Curriculum = Field(default_factory=Curriculum)
    curiosity: Curiosity = Field(default_factory=Curiosity)
    contrastive: Contrastive = Field(default_factory=Contrastive)
    imagination: Imagination = Field(default_factory=Imagination)
    deliberation: Deliberation = Field(default_factory=Deliberation)
    sorts: Sorts = Field(default_factory=Sorts)
    meta_controller: MetaController = Field(default_factory=MetaController)
    plasticity: Plasticity = Field(default_factory=Plasticity)
    expert_gate: ExpertGate = Field(default_factory=ExpertGate)
    self_play: SelfPlay = Field(default_factory=SelfPlay)

    @property
    def on(self) -> list[str]:
        """The names of the enabled extensions."""
        return [name for name, section in self if section.enabled]
