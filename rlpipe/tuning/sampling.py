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


def take_trial(plan: Plan, study: Study, storage: BaseStorage, number: int) -> tuple[Trial, Values]:
    """Asks for a new trial or reopens a stored one, and returns it with its config values."""
    # Optuna stores no sampler state, so one seed for all would repeat trials after a restart.
    seed = int(generator(plan.spec.seed, f"trial {number}").integers(2**32))
    with warnings.catch_warnings(action="ignore"):  # Optuna calls some samplers experimental
        sampler: BaseSampler = getattr(optuna.samplers, _SAMPLERS[plan.spec.sampler])(seed=seed)
        if number == 0 and (fixed := plan.first_trial()):
            sampler = PartialFixedSampler(fixed, RandomSampler(seed))
        elif learns_from_ranks(plan):
            proposal = ranked_study(Standings(plan, study), sampler, without=number).ask()
            space.suggest(plan.space, proposal)
            sampler = PartialFixedSampler(proposal.params, RandomSampler(seed))
        study.sampler = sampler
        if number == len(study.get_trials(deepcopy=False)):
            trial = study.ask()
        else:
            study_id = storage.get_study_id_from_name(study.study_name)
            trial = Trial(study, storage.get_trial_id_from_study_id_trial_number(study_id, number))
        return trial, space.suggest(plan.space, trial)


def learns_from_ranks(plan: Plan) -> bool:
    """Whether the values that Optuna has stored would mislead the sampler.

    They may be of one lucky seed, on an earlier scale, or of a trial that misses a requirement.
    And the Gaussian process would never hear of a pruned trial.
    """
    spec = plan.spec
    is_rescaled = bool(spec.tasks) or spec.objective == "seconds_to_threshold"
    return spec.racing or is_rescaled or plan.has_requirements or spec.sampler == "gp"


def ranked_study(
    standings: Standings, sampler: BaseSampler | None = None, without: int | None = None
) -> Study:
    """A copy in memory, in which each scored trial is complete, with its rank as a normal score."""
    from scipy.stats import rankdata  # slow to import

    trials = [own for own in standings.trials if own.number != without]
    places = standings.places(trials)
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
