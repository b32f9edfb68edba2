"""The outcome of a run: `result.json` as Python objects."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from dataclasses import fields as fields_of
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from rlpipe.core.errors import Exit
from rlpipe.core.text import camel_case, snake_case

RESULT_VERSION = 1
TRAINING_RETURN = "training return"  # what people are told that a training score is
_LEFT_OUT_IF_NONE = (
    "auto",
    "gate",
    "training_score",
    "error",
    "published",
    "weights_loaded",
    "weights_persisted",
    "weights_init",
)
Status: TypeAlias = Literal["finished", "interrupted", "diverged", "failed"]
Verdict: TypeAlias = Literal["passed", "failed", "inconclusive", "none"]


def verdict_of(lower: float, upper: float, threshold: float | None) -> Verdict:
    """What bounds on a mean say about a threshold."""
    if threshold is None:
        return "none"
    if lower >= threshold:
        return "passed"
    return "failed" if upper < threshold else "inconclusive"


def worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=("failed", "inconclusive", "passed", "none").index)


class Note(NamedTuple):
    """Something that a reviewer must know before believing the verdict."""

    code: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """The gate's comparison with a baseline. The bounds are on mean return minus the baseline's."""

    name: str
    margin: float
    found: str | None = None  # what `name` resolved to. None for an alias not yet set
    verdict: Verdict = "none"
    mean: float | None = None
    difference: float | None = None
    lower: float | None = None
    upper: float | None = None


@dataclass(frozen=True, kw_only=True)
class GatedMetric:
    """A task metric over the gate's episodes, with what `gate.require` asks of it, if anything."""

    mean: float | None = None  # None if no episode has it, or a value is not finite
    lower: float | None = None  # the bounds are also None if any episode lacks it
    upper: float | None = None
    verdict: Verdict = "none"
    episodes: int  # that have it
    is_rate: bool = False  # all its values were 0 or 1, so the bounds are exact
    min: float | None = None
    max: float | None = None
    worst: float | None = None
    episodes_needed: int | None = None

    @property
    def is_required(self) -> bool:
        return (self.min, self.max) != (None, None)

    def describe(self, name: str) -> str:
        """The requirement, such as `cost <= 120`."""
        if self.min is not None and self.max is not None:
            return f"{self.min:.12g} <= {name} <= {self.max:.12g}"
        return f"{name} <= {self.max:.12g}" if self.min is None else f"{name} >= {self.min:.12g}"


@dataclass(frozen=True, kw_only=True)
class Published:
    model_name: str
    alias: str
    version: int
    policy_sha256: str


@dataclass(frozen=True, kw_only=True)
class Gate:
    """The final test of a policy on held-out episodes: its mean return, bounds and verdict."""

    verdict: Verdict
    mean: float
    lower: float
    upper: float
    episodes: int
    cut_off: int  # how many episodes were truncated
    min_return: float | None
    confidence: float
    baseline: Baseline | None = None
    distinct_episodes: int | None = None  # None in a verdict from rlpipe 0.1.0
    episodes_needed: int | None = None  # about how many would settle an inconclusive verdict
    step_limit: int | None = None  # rlpipe's or the user's, if it ended an episode
    worst_return: float | None = None  # `gate.worst_return`
    worst_allowed_for: float | None = None  # the return of the lower bound's one more episode
    env_checksum: str | None = None  # of `gate.env.kwargs`, to notice when they change
    metrics: dict[str, GatedMetric] = field(default_factory=dict)

    @property
    def requirements(self) -> dict[str, GatedMetric]:
        return {name: metric for name, metric in self.metrics.items() if metric.is_required}

    @property
    def exit_code(self) -> int:
        return int(Exit.OK if self.verdict in ("passed", "none") else Exit.GATE_NOT_PASSED)

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        for optional in (own.name for own in fields_of(self) if own.default is None):
            if fields[optional] is None:
                del fields[optional]
        return rename_keys(fields, camel_case)

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Gate":
        baseline = Baseline(**fields["baseline"]) if "baseline" in fields else None
        metrics = {name: GatedMetric(**own) for name, own in fields.get("metrics", {}).items()}
        return replace(cls(**fields), baseline=baseline, metrics=metrics)


@dataclass(frozen=True, kw_only=True)
class Summary:
    total_episodes: int
    total_steps: int
    total_updates: int
    average_reward: float | None
    best_reward: float | None
    final_average_reward: float | None
    average_loss: float | None
    total_time: float
    early_stop_triggered: bool


@dataclass(frozen=True, kw_only=True)
class TrainResult:
    run_dir: Path
    format_version: int = RESULT_VERSION
    run_id: str | None = None
    seed: int
    backend: str
    backend_reason: str
    auto: dict[str, Any] | None = None  # what `agent=auto` chose, and why
    status: Status
    stop_reason: str
    error: str | None = None
    gate: Gate | None = None
    training_score: float | None = None  # a script's own late returns. It is never a gate's
    notes: list[Note] = field(default_factory=list)
    summary: Summary
    weights_sha256: str
    policy_sha256: str | None
    policy_step: int | None
    exact: bool  # False if resuming may have made it differ from an unbroken run
    synced: bool
    published: Published | None = None
    weights_loaded: bool | None = None
    weights_persisted: bool | None = None
    weights_init: dict[str, Any] | None = None  # where `weights.init` took the weights from
    episodes_completed: int
    total_transitions: int
    avg_reward_last10: float | None
    final_exploration_rate: float | None
    cognitive_cycles_run: int = 0
    episode_rewards: list[float]
    episode_steps: list[int]
    # Extensions' fields. Each is also an attribute, and a top-level key in JSON.
    extensions: dict[str, Any] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["extensions"][name]
        except KeyError:
            raise AttributeError(f"This result has no {name}.") from None

    @property
    def exit_code(self) -> int:
        if self.status == "finished":
            return self.gate.exit_code if self.gate else int(Exit.OK)
        codes = {"interrupted": Exit.INTERRUPTED, "diverged": Exit.DIVERGED, "failed": Exit.CRASHED}
        return int(codes[self.status])

    def final_metrics(self) -> dict[str, float]:
        """The metrics that have one value for a run, by which MLflow's table can sort runs."""
        figures: dict[str, float | None] = {
            "final/return": self.summary.final_average_reward,
            "final/training_score": self.training_score,
            "final/steps": self.total_transitions,
        }
        if gate := self.gate:
            figures |= {"gate/mean": gate.mean, "gate/lower": gate.lower, "gate/upper": gate.upper}
            figures["gate/over_baseline"] = gate.baseline.difference if gate.baseline else None
            whole = {name: own for name, own in gate.metrics.items() if own.lower is not None}
            figures |= {f"gate/info/{name}": own.mean for name, own in whole.items()}
        return {key: value for key, value in figures.items() if value is not None}

    def to_json(self) -> dict[str, Any]:
        fields = {
            **vars(self),
            "summary": vars(self.summary),
            "gate": self.gate and self.gate.to_json(),
            "notes": [note._asdict() for note in self.notes],
            "published": self.published and vars(self.published),
        }
        fields |= fields.pop("extensions")
        del fields["run_dir"]  # folders get moved
        for optional in _LEFT_OUT_IF_NONE:
            if fields[optional] is None:
                del fields[optional]
        return rename_keys(fields, camel_case)

    @classmethod
    def from_json(cls, stored: dict[str, Any], run_dir: Path) -> "TrainResult":
        fields = rename_keys(stored, snake_case)
        fields["summary"] = Summary(**fields["summary"])
        if fields.get("gate"):
            fields["gate"] = Gate.from_fields(fields["gate"])
        fields["notes"] = [Note(**note) for note in fields.get("notes", ())]
        if "published" in fields:
            fields["published"] = Published(**fields["published"])
        others = {key: fields.pop(key) for key in list(fields) if key not in cls.__annotations__}
        return cls(run_dir=run_dir, extensions=others, **fields)


def rename_keys(fields: dict[str, Any], spell: Callable[[str], str]) -> dict[str, Any]:
    """Respells the keys at every depth, except for the names of the user's own metrics."""
    renamed = {}
    for key, value in fields.items():
        if key == "metrics":
            value = {name: rename_keys(metric, spell) for name, metric in value.items()}
        elif isinstance(value, dict):
            value = rename_keys(value, spell)
        renamed[spell(key)] = value
    return renamed
