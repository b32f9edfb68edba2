"""Chooses each trial's values."""

import warnings
from importlib import import_module
from statistics import NormalDist
from typing import Any

import optuna
from optuna import Study, Trial
from optuna.distributions import FloatDistribution
from optuna.samplers import BaseSampler, GPSampler, PartialFixedSampler, RandomSampler, TPESampler
from optuna.storages import BaseStorage
from optuna.trial import TrialState, create_trial
from threadpoolctl import threadpool_limits

from rlpipe.core.seeds import generator
from rlpipe.tuning import space
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.standings import Standings
from rlpipe.tuning.task import Values

_SAMPLERS = {"tpe": TPESampler, "random": RandomSampler, "gp": GPSampler}
RANDOM_TRIALS = 10  # Optuna's samplers draw at random until so many are scored
_MOST_STEPS_FOR_GP = 15  # in a range that it searches value by value
_MOST_TRIALS_FOR_GP = 200  # with `auto`, since its time grows with the cube


def take_trial(plan: Plan, study: Study, storage: BaseStorage, number: int) -> tuple[Trial, Values]:
    """Asks for a new trial or reopens a stored one, and returns it with its config values."""
    # Optuna stores no sampler state, so one seed for all would repeat trials after a restart.
    seed = int(generator(plan.spec.seed, f"trial {number}").integers(2**32))
    name = _sampler_for(plan, number)
    with warnings.catch_warnings(action="ignore"):  # Optuna calls some samplers experimental
        sampler: BaseSampler = _SAMPLERS[name](seed=seed)
        if number == 0 and (fixed := plan.first_trial()):
            sampler = PartialFixedSampler(fixed, RandomSampler(seed))
        elif name == "gp" or _are_values_misleading(plan):
            proposal = _propose(plan.space, Standings(plan, study), sampler, number, seed)
            sampler = PartialFixedSampler(proposal, RandomSampler(seed))
        study.sampler = sampler
        if number == len(study.get_trials(deepcopy=False)):
            trial = study.ask()
        else:
            study_id = storage.get_study_id_from_name(study.study_name)
            trial = Trial(study, storage.get_trial_id_from_study_id_trial_number(study_id, number))
        return trial, space.suggest(plan.space, trial)


def _propose(
    parameters: space.Space, standings: Standings, sampler: BaseSampler, number: int, seed: int
) -> Values:
    """Values from a sampler that sees the trials' ranks, in place of their stored values."""
    if isinstance(sampler, GPSampler):
        proposal = _ask_gp(parameters, standings, sampler, number)
        # It is drawn to the space's corners, and the same seeds would only repeat a trial there.
        if all(own.params != proposal for own in standings.trials if own.number != number):
            return proposal
        sampler = TPESampler(seed=seed)
    # TPE believes what it is told, so it gets what is expected of each trial.
    return _ask(ranked_study(standings, as_observed=False, without=number), sampler, parameters)


def _ask(study: Study, sampler: BaseSampler, parameters: space.Space) -> Values:
    study.sampler = sampler
    space.suggest(parameters, trial := study.ask())
    return trial.params


def _ask_gp(
    parameters: space.Space, standings: Standings, sampler: BaseSampler, number: int
) -> Values:
    """The Gaussian process allows for luck by itself, so it gets the ranks as they were observed.

    Optuna takes several times as long over a wide range of integers, or with a trial under way. So
    those ranges become continuous, and such a trial counts as a middling one.
    """
    wide = {key for key, own in parameters.items() if own.count_of_steps > _MOST_STEPS_FOR_GP}
    study = optuna.create_study(direction="maximize")
    for own in ranked_study(standings, as_observed=True, without=number).get_trials(False):
        ranges = {key: _continuous(x) if key in wide else x for key, x in own.distributions.items()}
        study.add_trial(create_trial(value=own.value or 0, params=own.params, distributions=ranges))
    smooth = {key: own.continuous() if key in wide else own for key, own in parameters.items()}
    if len(study.get_trials(False)) >= RANDOM_TRIALS:
        import_module("torch")  # only now, as it is slow, but before the limit so that it applies
    with threadpool_limits(1):  # the workers have the other cores
        params = _ask(study, sampler, smooth)
    params |= {key: parameters[key].nearest(params[key]) for key in wide & params.keys()}
    return {key: parameters[key].snapped(x) for key, x in params.items()}


def _continuous(distribution: Any) -> FloatDistribution:
    return FloatDistribution(distribution.low, distribution.high, distribution.log)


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


def ranked_study(standings: Standings, as_observed: bool, without: int | None = None) -> Study:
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
    study = optuna.create_study(direction="maximize")
    for own in trials:
        if own.number in values or own.state == TrialState.RUNNING:  # so that it is not repeated
            state = TrialState.COMPLETE if own.number in values else TrialState.RUNNING
            fields = {"params": own.params, "distributions": own.distributions}
            study.add_trial(create_trial(state=state, value=values.get(own.number), **fields))  # type: ignore[arg-type]
    return study
