"""Shares `max_seconds` between tuning and confirming the winner."""

import math
import time
from statistics import fmean

from rlpipe.core.errors import ConfigError
from rlpipe.core.text import counted
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.standings import RUN_SECONDS, Standings

FEWEST_SCORING_SEEDS = 4  # with fewer, hardly any gain is clear
_CONFIRMING_SHARE = 0.2  # of the time, unless that is too little for the fewest seeds
_MARGIN = 1.3  # on what runs took in tuning, for their gates and for luck
_SECONDS_TO_START_A_RUN = 0.15
_CLOSING_SECONDS = {False: 4.0, True: 8.0}  # for the plots, and with tracking the last upload
_FIRST_RUN_SECONDS = 5.0  # of training, from which a whole run's time is estimated


class TooLittleTime(ConfigError):
    pass


class Timetable:
    """A sweep's deadlines, by `time.monotonic`. Without `max_seconds`, they are all infinite."""

    def __init__(self, plan: Plan, workers: int, started: float, is_repeat: bool) -> None:
        self._plan, self._workers, self._started = plan, workers, started
        self._total = plan.spec.max_seconds or math.inf
        self.end = started + self._total - _CLOSING_SECONDS[plan.base.config.tracking.enabled]
        self.last_start = self.end  # of a new trial
        self.end_of_tuning = math.inf
        self.run_seconds = 0.0  # for one seed of the slower of the leader and the average trial
        self.is_limited = bool(plan.spec.max_seconds)
        self._is_run_time_known = is_repeat  # which trains nothing

    @property
    def first_run_limit(self) -> float | None:
        """The seconds that a run may take, until one has shown how long runs take."""
        can_pause = self._plan.objective.scored_by == "evaluations"
        is_needed = self.is_limited and can_pause and not self._is_run_time_known
        return min(_FIRST_RUN_SECONDS, self._total / 10) if is_needed else None

    @property
    def fewest_scoring_seeds(self) -> int:
        """How many seeds score the winner even if time is short: all, if the user gave a number."""
        seeds = self._plan.spec.confirm.seeds
        is_given = {"confirm", "confirm.seeds"} & self._plan.given
        return seeds if is_given or not self.is_limited else min(seeds, FEWEST_SCORING_SEEDS)

    def check_first_run(self, seconds: float) -> None:
        """Refuses to go on if the first run, which needs so many seconds, shows too little time."""
        if self._is_run_time_known or not self.is_limited:
            return
        self._is_run_time_known, spec = True, self._plan.spec
        self.run_seconds = (seconds + _SECONDS_TO_START_A_RUN) * len(self._plan.tasks)
        tuning = 1 if spec.racing else spec.seeds
        scoring = 2 * self.fewest_scoring_seeds if spec.confirm.enabled else 0
        training = max(self.seconds_for(tuning) - seconds, 0) + self.seconds_for(scoring)
        if (lacking := time.monotonic() + training - self.end) > 0:
            raise TooLittleTime(
                f"max_seconds={self._total:g} is too short. A run takes about "
                f"{self.run_seconds:.3g} s, and one trial and its confirmation need "
                f"{counted(tuning + scoring, 'run')}, {self._workers} at a time. Repeat it with "
                f"max_seconds={math.ceil((self._total + lacking) * _MARGIN)} or more, or with a "
                "smaller train.steps and another dir=FOLDER."
            )

    def seconds_for(self, runs: int) -> float:
        return math.ceil(runs / self._workers) * self.run_seconds

    def seconds_to_score(self, seeds: int) -> float:
        return self.seconds_for(2 * seeds) * _MARGIN

    def update(self, standings: Standings) -> None:
        """Sets the times by what runs have taken. Tuning cannot end before it has a leader."""
        if not (self.is_limited and (ranking := standings.ranking(with_open=True))):
            return
        seconds = {
            own.number: sum(x + _SECONDS_TO_START_A_RUN for x in own.user_attrs[RUN_SECONDS])
            for own in standings.trials
            if RUN_SECONDS in own.user_attrs
        }
        if seconds:  # an earlier release did not keep them
            self.run_seconds = max(fmean(seconds.values()), seconds.get(ranking[0].number, 0))
        spec, reserve = self._plan.spec, 0.0
        if spec.confirm.enabled:
            choosing = self.seconds_for(spec.confirm.top * spec.confirm.seeds)
            wanted = choosing * (spec.confirm.top > 1) + self.seconds_to_score(spec.confirm.seeds)
            reserve = min(wanted, self._total * _CONFIRMING_SHARE)
            reserve = max(reserve, self.seconds_to_score(self.fewest_scoring_seeds))
        self.end_of_tuning = self.end - reserve
        # In a race, a new trial needs time for a second seed too.
        one_trial = 2 * self.run_seconds if spec.racing else self.seconds_for(spec.seeds)
        self.last_start = self.end_of_tuning - one_trial
