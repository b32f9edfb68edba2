"""Judges groups of runs against each other."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from rlpipe.analysis import statistics
from rlpipe.analysis.groups import Group, Run
from rlpipe.core.errors import ConfigError
from rlpipe.core.metric_names import list_names
from rlpipe.core.protocols import Array
from rlpipe.core.result import TRAINING_RETURN
from rlpipe.core.trees import is_under
from rlpipe.evaluation.criterion import RETURN, Criterion

SIGNIFICANCE = 0.05
_FEW_SEEDS = 5
_TASK_KEYS = (
    *("env.kwargs", "env.wrappers", "env.step_limit"),
    *("eval.env", "eval.deterministic", "gate.env"),
)
_IGNORED_KEYS = (
    *("seed", "env.id", "run", "tracking", "checkpoint", "publish", "eval.video", "threads"),
    *("train.log_frequency", "train.max_seconds", "env.worker_timeout"),
    *("env.subprocess", "env.processes"),
)


@dataclass(frozen=True)
class Scored:
    """A group's runs and their scores."""

    name: str
    runs: list[Run]  # those included in the statistics
    left_out: dict[str, str]  # the reason for each excluded run, by its name
    scores: list[Array]  # for each environment
    ranked: list[Array]  # the same, but a diverged run is below all others

    @property
    def diverged(self) -> int:
        return sum(run.status == "diverged" for run in self.runs)

    @property
    def has_iqm(self) -> bool:
        """Whether any score in the IQM would be one that a run of this group earned."""
        return not statistics.is_iqm_only_of_the_lowest(self.diverged, len(self.runs))

    def values_of(self, key: str) -> list[str]:
        return sorted({run.config.get(key, "unset") for run in self.runs})


class Comparison:
    def __init__(
        self, groups: Sequence[Group], metric: str = RETURN, goal: str | None = None
    ) -> None:
        """Without a `goal`, lower is better if the runs' configs say so, and otherwise higher."""
        every_run = [run for group in groups for run in group.runs]
        stated = goal or _goal_in_configs(metric, every_run)
        self.criterion, self._is_goal_assumed = Criterion(metric, stated or "max"), not stated
        _refuse_unknown(metric, every_run)
        self.is_by_training = self.criterion.is_return and _is_by_training(groups)
        usable = [
            (name, *_usable_runs(name, runs, self.criterion, self.is_by_training))
            for name, runs in groups
        ]
        self.envs = _shared_envs({name: runs for name, runs, _ in usable})
        everyone = [run for _, runs, _ in usable for run in runs]
        self._ranges = {env: _score_range(env, everyone) for env in self.envs}
        self.groups = [self._scored(*group) for group in usable]
        pairs = list(combinations(self.groups, 2))
        self.pairs = [
            {"a": a.name, "b": b.name, **judge(a.ranked, b.ranked, len(pairs))} for a, b in pairs
        ]
        self.summaries = [_summary(group, self.sign) for group in self.groups]
        keys = {key for run in everyone for key in run.config if not is_under(key, *_IGNORED_KEYS)}
        self.differing_keys = [
            key for key in sorted(keys) if len({run.config.get(key) for run in everyone}) > 1
        ]

    @property
    def sign(self) -> int:
        """What turns a score back into the metric's own units. Scaled scores are not turned."""
        return self.criterion.sign if len(self.envs) == 1 else 1

    @property
    def subject(self) -> str:
        """What is compared, for titles."""
        name = TRAINING_RETURN if self.is_by_training else self.criterion.metric
        return f"{name}{' (lower is better)' if self.sign < 0 else ''}"

    def _scored(self, name: str, runs: list[Run], left_out: dict[str, str]) -> Scored:
        scores, ranked = [], []
        for env, (lowest, highest) in self._ranges.items():
            raw = [-math.inf if run.score is None else run.score for run in runs if run.env == env]
            ranked.append(np.array(raw))
            scores.append(np.maximum(raw, lowest))
            if len(self.envs) > 1:
                scores[-1] = (scores[-1] - lowest) / (highest - lowest or 1)
        return Scored(name, runs, left_out, scores, ranked)

    def notes(self) -> list[str]:
        notes = []
        if self.is_by_training:
            notes.append(
                "These scores are from training, by the scripts' own figures. No policy was "
                "tested: that needs trainer.policy_file."
            )
        if len(self.envs) > 1:
            notes.append("Scores are scaled from 0 to 1, by each environment's range.")
        if self._is_goal_assumed and not self.criterion.is_return:
            notes.append(
                f"A higher {self.criterion.metric} counts as better. If not, add --goal min."
            )
        notes += self._notes_on_differences()
        for group in self.groups:
            notes += self._divergence_notes(group)
            if len({(run.env, run.config["seed"]) for run in group.runs}) < len(group.runs):
                notes.append(f"Runs of {group.name} share seeds, so the evidence is overstated.")
            if group.has_iqm and min(map(len, group.scores)) < _FEW_SEEDS:
                notes.append(
                    f"{group.name} has too few seeds (under {_FEW_SEEDS}) for a reliable interval."
                )
            notes += [f"Left out: {run} ({why})." for run, why in group.left_out.items()]
        return notes

    def _notes_on_differences(self) -> Iterator[str]:
        """The keys that change the task, and then the others that differ within a group."""
        if of_the_task := [key for key in self.differing_keys if self._changes_the_task(key)]:
            verb = "differ" if len(of_the_task) > 1 else "differs"
            yield f"The scores may not be comparable, since {', '.join(of_the_task)} {verb}."
        keys_by_groups: dict[str, dict[str, None]] = {}
        for key in self.differing_keys:
            if mixed := [group.name for group in self.groups if self._is_mixed(group, key)]:
                keys = keys_by_groups.setdefault(", and those of ".join(mixed), {})
                keys["their task" if key in of_the_task else key] = None
        for names, keys in keys_by_groups.items():
            yield f"The runs of {names} differ in {', '.join(keys)}. See --by."

    def _divergence_notes(self, group: Scored) -> Iterator[str]:
        if not group.diverged:
            return
        start = f"{group.diverged} of {len(group.runs)} runs of {group.name} diverged and rank last"
        if not group.has_iqm:
            yield f"{start}. That is all of its middle half, so it has no IQM."
            return
        yield f"{start}. Its IQM and interval count each as the worst score of any run."
        for (env, (lowest, _)), ranked in zip(self._ranges.items(), group.ranked, strict=True):
            if ranked.min() == -math.inf and ranked.max() <= lowest:
                yield (
                    f"That flatters {group.name}: on {env} the worst score, "
                    f"{self.criterion.sign * lowest:g}, is as good as any that it earned."
                )

    def _changes_the_task(self, key: str) -> bool:
        values = {(run.env, run.config.get(key)) for group in self.groups for run in group.runs}
        is_reduction = key == f"env.metrics.{self.criterion.metric}"
        keys = ("trainer.return_tag",) if self.is_by_training else _TASK_KEYS
        return (is_reduction or is_under(key, *keys)) and len(values) > len(self.envs)

    def _is_mixed(self, group: Scored, key: str) -> bool:
        return len({(run.env, run.config.get(key)) for run in group.runs}) > len(self.envs)

    def to_json(self) -> dict[str, Any]:
        rest = {"environments": self.envs, "notes": self.notes(), **self.criterion._asdict()}
        rest["scoredBy"] = "training" if self.is_by_training else "gate"
        return {"formatVersion": 1, "groups": self.summaries, "pairs": self.pairs, **rest}


def judge(a: statistics.Strata, b: statistics.Strata, pairs: int = 1) -> dict[str, Any]:
    """Tests whether `a` is better or worse than `b`, at 5% with Bonferroni's correction."""
    # Each of the `pairs` comparisons gets an equal share of the 5%.
    excess, p_value = statistics.rank_test(a, b)
    probability, verdict = statistics.probability_of_improvement(a, b), "inconclusive"
    # With uneven strata the rank test and the probability can disagree, which is inconclusive.
    if p_value * pairs <= SIGNIFICANCE and excess * (probability - 0.5) > 0:
        verdict = "better" if excess > 0 else "worse"
    return {
        "probabilityOfImprovement": probability,
        "verdict": verdict,
        "pValue": min(p_value * pairs, 1.0),
        "tooFewSeeds": statistics.smallest_p_value(a, b) * pairs > SIGNIFICANCE,
    }


def _goal_in_configs(metric: str, runs: list[Run]) -> str | None:
    goals = set()
    for config in (run.config for run in runs):
        bounds = {
            end
            for end in ("min", "max")
            if config.get(f"gate.require.{metric}.{end}", "None") != "None"
        }
        if config.get("eval.metric") == metric:
            goals.add(config["eval.goal"])
        elif len(bounds) == 1:
            goals.add("min" if "max" in bounds else "max")
    if len(goals) > 1:
        raise ConfigError(f"The runs disagree on whether a higher {metric} is better. Add --goal.")
    return next(iter(goals), None)


def _refuse_unknown(metric: str, runs: list[Run]) -> None:
    known = {name for run in runs for name in run.gate_means}
    if known and metric not in known:
        raise ConfigError(
            f"--metric: no run's gate has {metric} in every episode. {list_names(known)}"
        )


def _is_by_training(groups: Sequence[Group]) -> bool:
    """Whether there are only scores from training. Those are never set against a gate's."""
    gated = [name for name, runs in groups if any(run.gate_means for run in runs)]
    trained = [
        name
        for name, runs in groups
        if name not in gated and any(run.training_score is not None for run in runs)
    ]
    if gated and trained:
        raise ConfigError(
            f"{trained[0]} has only scores from training, which do not compare with the gate's "
            f"scores of {gated[0]}. Run its script with trainer.policy_file, so that it is gated."
        )
    return bool(trained)


def _usable_runs(
    group: str, runs: list[Run], criterion: Criterion, by_training: bool
) -> tuple[list[Run], dict[str, str]]:
    """The runs that can be scored, and the reason for leaving out each of the others."""
    counted: dict[object, Run] = {}
    left_out = {}
    for run in runs:
        if criterion.metric in run.gate_means:
            run = replace(run, score=criterion.merit(run.gate_means[criterion.metric]))
        elif by_training and run.training_score is not None:
            run = replace(run, score=criterion.merit(run.training_score))
        if run.status not in ("finished", "diverged"):
            left_out[run.name] = run.status
        elif run.status == "finished" and run.score is None:
            left_out[run.name] = (
                f"its gate lacks {criterion.metric}" if run.gate_means else "it was not gated"
            )
        else:  # a repeat of a seed is no new evidence
            identity = run.env, run.config["seed"], run.weights or run.name, run.score
            if (first := counted.setdefault(identity, run)) is not run:
                left_out[run.name] = f"it repeats {first.name}"
    if not counted:
        name, why = next(iter(left_out.items()))
        raise ConfigError(f"{group} has no run with a score. For example, {name}: {why}.")
    return list(counted.values()), left_out


def _shared_envs(groups: dict[str, list[Run]]) -> list[str]:
    envs = {name: sorted({run.env for run in runs}) for name, runs in groups.items()}
    (first, wanted), *others = envs.items()
    for name, own in others:
        if own != wanted:
            raise ConfigError(
                f"The groups are from different environments: {first} has {', '.join(wanted)}, "
                f"and {name} has {', '.join(own)}."
            )
    return wanted


def _score_range(env: str, runs: list[Run]) -> tuple[float, float]:
    scores = [run.score for run in runs if run.env == env and run.score is not None]
    if not scores:
        raise ConfigError(f"Every run on {env} diverged, so there is no score to compare.")
    return min(scores), max(scores)


def _summary(group: Scored, sign: int) -> dict[str, Any]:
    iqm = lower = upper = None
    if group.has_iqm:
        iqm = sign * float(statistics.iqm(np.concatenate(group.scores)))
        lower, upper = sorted((sign * statistics.iqm_interval(group.scores)).tolist())
    return {
        "name": group.name,
        "runs": len(group.runs),
        "iqm": iqm,
        "lower": lower,
        "upper": upper,
        "diverged": group.diverged,
        "leftOut": list(group.left_out),
    }
