"""Watches required metrics from step to step, for signs that they do not mean what was meant."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from rlpipe.core.result import Note
from rlpipe.envs.task_metrics import MetricPlan, StepValues

Doubt = tuple[str, str]  # a note's code, and a metric's name
_TEXTS = {
    "last_step_only": "Only the last step's {name} was judged, but in {share} episodes an earlier "
    "step missed the bar. Say what is meant: env.metrics.{name}=sum, mean, min, max or last.",
    "summed_total": "{name} never falls within an episode, so it may be a running total, which a "
    "sum would overstate. If it is one, set env.metrics.{name}=last.",
    "transformed_metric": "In {share} episodes, a wrapper changed the environment's own {name}. "
    "To judge that, leave the wrapper out, as with eval.env.wrappers.",
}


class MetricWatch:
    """Keeps one episode's values of each required metric."""

    def __init__(self, plan: MetricPlan) -> None:
        self._plan = plan
        self._values: dict[str, list[float]] = {name: [] for name in plan.bars}
        self._changed: set[str] = set()

    def add(self, step: StepValues, changed_by_wrappers: Sequence[str]) -> None:
        self._changed.update(changed_by_wrappers)
        for name, values in self._values.items():
            values += step.get(name, ())

    def doubts(self) -> list[Doubt]:
        found = [("transformed_metric", name) for name in self._values if name in self._changed]
        for name, values in self._values.items():
            (lowest, highest), reduction = self._plan.bars[name], self._plan.reductions.get(name)
            changes = [later - earlier for earlier, later in pairwise(values)]
            has_fallen = any(change < 0 for change in changes)
            if reduction == "sum" and lowest is not None and not has_fallen:
                if sum(map(bool, changes)) > 1:
                    found.append(("summed_total", name))
            elif reduction is None and values:
                was_above = max(values) > max(values[-1], math.inf if highest is None else highest)
                # Success counts by the last step, by custom. Other flags may mean "throughout".
                is_flag = lowest is not None and {*values} <= {0, 1} and "success" not in name
                if was_above or (is_flag and has_fallen and values[-1]):
                    found.append(("last_step_only", name))
        return found


def notes_on(doubts_by_episode: Sequence[Sequence[Doubt]]) -> Iterator[Note]:
    doubts = [(code, name) for own in doubts_by_episode for code, name in own]
    for code, name in dict.fromkeys(doubts):
        count, episodes = doubts.count((code, name)), len(doubts_by_episode)
        if code != "summed_total" or count > episodes / 2:  # a short episode may rise by chance
            yield Note(code, _TEXTS[code].format(name=name, share=f"{count} of {episodes}"))
