"""Which parameters explain the differences between trials, by forward selection in a regression.

Optuna's default, PED-ANOVA, looks at where the best tenth of the trials lie. In a sweep of tens of
trials that is where the sampler happened to settle, whether or not the parameter has any effect.
"""

import numpy as np
from optuna import Study
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from rlpipe.core.protocols import Array

_FALSE_ALARMS = 0.1  # the chance, at each step, of taking a parameter that has no effect
_ROUNDING = 1e-9  # as a share of the scores' variation


def importances(study: Study) -> dict[str, float]:
    """The parameters that stand out from the noise, each with the share that it explains."""
    from scipy.special import fdtrc  # slow to import

    trials = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    scores = np.array([trial.value for trial in trials])
    if len(set(scores)) < 2:
        return {}
    keys = sorted({key for trial in trials for key in trial.params})
    candidates = {key: _columns(trials, key) for key in keys}
    model, shares = np.ones((len(trials), 1)), {}
    total, _ = _fit(model, scores)
    while candidates:
        before, terms_before = _fit(model, scores)
        tests = []
        for key, columns in candidates.items():
            after, terms = _fit(np.hstack([model, columns]), scores)
            added, spare = terms - terms_before, len(trials) - terms
            if added and spare:
                ratio = (before - after) / added / (after / spare + _ROUNDING * total)
                tests.append((fdtrc(added, spare, max(ratio, 0)), key, (before - after) / total))
        p_value, key, share = min(tests, default=(1, "", 0))
        if p_value * len(candidates) > _FALSE_ALARMS:
            break
        model, shares[key] = np.hstack([model, candidates.pop(key)]), share
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


def _columns(trials: list[FrozenTrial], key: str) -> Array:
    """A level for each choice, or a parabola over a range. Where it does not apply, the mean."""
    applies = [key in trial.params for trial in trials]
    values = [trial.params[key] for trial in trials if key in trial.params]
    distribution = trials[applies.index(True)].distributions[key]
    x = np.array(list(map(distribution.to_internal_repr, values)))
    if isinstance(distribution, CategoricalDistribution):
        terms = x[:, None] == np.unique(x)
    else:
        x = np.log(x) if getattr(distribution, "log", False) else x
        x = (x - x.mean()) / (x.std() or 1)
        terms = np.column_stack([x, x**2])
    columns = np.zeros((len(trials), terms.shape[1]))
    columns[applies] = terms - terms.mean(axis=0)
    return columns


def _fit(columns: Array, scores: Array) -> tuple[float, int]:
    """The sum of squares that a least-squares fit leaves, and its number of independent terms."""
    weights, _, rank, _ = np.linalg.lstsq(columns, scores, rcond=_ROUNDING)
    return float(np.sum((scores - columns @ weights) ** 2)), int(rank)
