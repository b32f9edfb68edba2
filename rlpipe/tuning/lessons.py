"""What a finished sweep has learned beside its winner, and what to try next."""

from optuna.trial import FrozenTrial

from rlpipe.core.errors import ConfigError
from rlpipe.core.text import score_text, short_value
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.sampling import RANDOM_TRIALS
from rlpipe.tuning.standings import Standings
from rlpipe.tuning.task import Values

_TRIALS_A_PARAMETER = 4  # with fewer, one parameter too often takes the credit for another's effect


def what_mattered(shares: dict[str, float], trials: int, parameters: int) -> str | None:
    if trials < RANDOM_TRIALS:
        return None
    if trials < (needed := _TRIALS_A_PARAMETER * parameters):
        return f"it takes about {needed} trials to tell {parameters} parameters' effects apart"
    if not shares:
        return f"no parameter stands out from the noise in {trials} trials"
    named = ", ".join(f"{key} ({share:.0%})" for key, share in shares.items())
    return f"{named}. That much of the differences among {trials} trials is due to each"


def wider_ranges(plan: Plan, winner: Values) -> dict[str, tuple[str, float | None]]:
    """For each value at an edge: which, and a bound beyond it if the key allows one."""
    found = {}
    for key, value in winner.items():
        if edge := plan.space[key].edge(value):
            bounds = plan.space[key].beyond(edge)
            found[key] = edge, next((x for x in bounds if _is_valid(plan, winner | {key: x})), None)
    return found


def _is_valid(plan: Plan, values: Values) -> bool:
    try:
        plan.variants.settings(values)
    except ConfigError:
        return False
    return True


def widening_advice(key: str, edge: str, bound: float | None) -> str:
    advice = (
        "It can go no further."
        if bound is None
        else f"Try {edge}: {short_value(bound)}, in a new study."
    )
    return f"{key} is at the {edge} edge of its range. {advice}"


def outlook(plan: Plan, standings: Standings, best: FrozenTrial) -> str:
    """What more time would probably buy, by what the later half of the trials did."""
    count = sum(standings.value(trial) is not None for trial in standings.trials)
    if count < 2 * RANDOM_TRIALS:
        return f"may well help: with {count} scored, the search has hardly begun"
    ranking, half = standings.ranking(), len(standings.trials) // 2
    earlier = next((trial for trial in ranking if trial.number < half), None)
    if best.number < half:
        later = len(standings.trials) - best.number - 1
        return f"will probably buy little: the last {later} trials found nothing better"
    if earlier is None:
        return "may well help: only the later half of the trials had any that completed"
    pairs = zip(standings.scores(best), standings.scores(earlier), strict=False)
    gains = [plan.objective.sign * (new - old) for new, old in pairs]
    if (gain := sum(gains) / len(gains)) <= 0:
        return "will probably buy little: the best trial came late, but scored no higher in tuning"
    return (
        f"may help: the later half of the trials gained {score_text(gain)} in tuning, and as many "
        "again would probably gain less"
    )
