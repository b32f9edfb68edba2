"""The outcome of a run: `result.json` as Python objects."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from dataclasses import fields as fields_of
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from rlpipe.core.errors import Exit
from rlpipe.core.text import camel_case, snake_case

RESULT_VERSION = 1
Status: TypeAlias = Literal["finished", "interrupted", "diverged", "failed"]
Verdict: TypeAlias = Literal["passed", "failed", "inconclusive", "none"]


def verdict_of(lower: float, upper: float, threshold: float | None) -> Verdict:
    """What bounds on a mean say about a threshold."""
    if threshold is None:
        return "none"
    if lower >= threshold:
        return "passed"
    return "failed" if upper < threshold else "inconclusive"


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

    @property
    def exit_code(self) -> int:
        return int(Exit.OK if self.verdict in ("passed", "none") else Exit.GATE_NOT_PASSED)

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        for optional in (own.name for own in fields_of(self) if own.default is None):
            if fields[optional] is None:
                del fields[optional]
        return _rename(fields, camel_case)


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
    status: Status
    stop_reason: str
    error: str | None = None
    gate: Gate | None = None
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
        for optional in ("gate", "error", "published", "weights_loaded", "weights_persisted"):
            if fields[optional] is None:
                del fields[optional]
        return _rename(fields, camel_case)

    @classmethod
    def from_json(cls, stored: dict[str, Any], run_dir: Path) -> "TrainResult":
        fields = _rename(stored, snake_case)
        fields["summary"] = Summary(**fields["summary"])
        if gate := fields.get("gate"):
            baseline = Baseline(**gate["baseline"]) if "baseline" in gate else None
            fields["gate"] = Gate(**{**gate, "baseline": baseline})
        fields["notes"] = [Note(**note) for note in fields.get("notes", ())]
        if "published" in fields:
            fields["published"] = Published(**fields["published"])
        others = {key: fields.pop(key) for key in list(fields) if key not in cls.__annotations__}
        return cls(run_dir=run_dir, extensions=others, **fields)


def _rename(fields: dict[str, Any], spell: Callable[[str], str]) -> dict[str, Any]:
    return {
        spell(name): _rename(value, spell) if isinstance(value, dict) else value
        for name, value in fields.items()
    }
