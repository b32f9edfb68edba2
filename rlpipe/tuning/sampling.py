"""Chooses each trial's values."""

import warnings
from statistics import NormalDist

import optuna
from optuna import Study, Trial
from optuna.samplers import BaseSampler, PartialFixedSampler, RandomSampler
from optuna.storages import BaseStorage
from optuna.trial import TrialState, create_trial

from rlpipe.core.seeds import generator
from rlpipe.tuning import space
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.standings import Standings
from rlpipe.tuning.task import Values

_SAMPLERS = {"tpe": "TPESampler", "random": "RandomSampler", "gp": "GPSampler"}
_MOST_TRIALS_FOR_GP = 200  # with `auto`, since its time grows with the cube


def take_trial(plan: Plan, study: Study, storage: BaseStorage, number: int) -> tuple[Trial, Values]:
    """Asks for a new trial or reopens a stored one, and returns it with its config values."""
    # Optuna stores no sampler state, so one seed for all would repeat trials after a restart.
    seed = int(generator(plan.spec.seed, f"trial {number}").integers(2**32))
    name = _sampler_for(plan, number)
    with warnings.catch_warnings(action="ignore"):  # Optuna calls some samplers experimental
        sampler: BaseSampler = getattr(optuna.samplers, _SAMPLERS[name])(seed=seed)
        if number == 0 and (fixed := plan.first_trial()):
            sampler = PartialFixedSampler(fixed, RandomSampler(seed))
        elif name == "gp" or _are_values_misleading(plan):  # the GP ignores a pruned trial
            # The GP allows for luck by itself, while TPE believes what it is told.
            ranked = ranked_study(Standings(plan, study), name == "gp", sampler, without=number)
            proposal = ranked.ask()
            space.suggest(plan.space, proposal)
            sampler = PartialFixedSampler(proposal.params, RandomSampler(seed))
        study.sampler = sampler
        if number == len(study.get_trials(deepcopy=False)):
            trial = study.ask()
        else:
            study_id = storage.get_study_id_from_name(study.study_name)
            trial = Trial(study, storage.get_trial_id_from_study_id_trial_number(study_id, number))
        return trial, space.suggest(plan.space, trial)


def _sampler_for(plan: Plan, number: int) -> str:
    if plan.spec.sampler != "auto":
        return plan.spec.sampler
    is_conditional = any(own.when for own in plan.space.values())  # the GP draws those at random
    return "tpe" if is_conditional or number >= _MOST_TRIALS_FOR_GP else "gp"


def _are_values_misleading(plan: Plan) -> bool:
    """Whether the values that Optuna has stored would mislead the sampler.

    They may be of one lucky seed, on an earlier scale, or of a trial that misses a requirement.
    """
    spec = plan.spec
    is_rescaled = bool(spec.tasks) or spec.objective == "seconds_to_threshold"
    return spec.racing or is_rescaled or plan.has_requirements


def ranked_study(
    standings: Standings,
    as_observed: bool,
    sampler: BaseSampler | None = None,
    without: int | None = None,
) -> Study:
    """A copy in memory, in which each scored trial is complete, with its rank as a normal score."""
    from scipy.stats import rankdata  # slow to import

    trials = [own for own in standings.trials if own.number != without]
    places = standings.places(trials, as_observed)
    order = {place: index for index, place in enumerate(sorted(set(places.values())))}
    ranks = rankdata([order[place] for place in places.values()])
    values = {
        number: NormalDist().inv_cdf(rank / (len(places) + 1))
        for number, rank in zip(places, ranks, strict=True)
    }
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for own in trials:
        if own.number in values or own.state == TrialState.RUNNING:  # so that it is not repeated
            state = TrialState.COMPLETE if own.number in values else TrialState.RUNNING
            fields = {"params": own.params, "distributions": own.distributions}
            study.add_trial(create_trial(state=state, value=values.get(own.number), **fields))  # type: ignore[arg-type]
    return study
