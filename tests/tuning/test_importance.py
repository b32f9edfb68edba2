import math

import numpy as np
import optuna
import pytest

from rlpipe.tuning.importance import importances
from rlpipe.tuning.plots import _importances


def study_of(objective, trials, sampler=None):
    study = optuna.create_study(sampler=sampler or optuna.samplers.RandomSampler(0))
    study.optimize(objective, n_trials=trials)
    return study


@pytest.mark.parametrize(("slope", "bars"), [(0, 0), (1, 1)])
def test_tied_trials_show_no_importances(slope, bars):
    study = study_of(lambda trial: slope * trial.suggest_float("x", 0, 1), 6)
    assert len(_importances(importances(study)).axes[0].patches) == bars


def test_a_peak_on_a_log_scale_and_a_choice_are_found_but_not_what_only_goes_with_the_choice():
    def objective(trial):
        kind = trial.suggest_categorical("kind", ["plain", "decaying", "other"])
        if kind == "decaying":
            trial.suggest_int("decay", 1, 100)
        rate = trial.suggest_float("rate", 1e-5, 1e-1, log=True)
        return (math.log10(rate) + 3) ** 2 + (kind == "decaying")

    shares = importances(study_of(objective, 30))
    assert list(shares) == ["rate", "kind"]
    assert sum(shares.values()) == pytest.approx(1)


def test_where_the_sampler_settles_is_not_taken_for_an_effect():
    noise = np.random.default_rng(0)

    def objective(trial):
        x, *_ = (trial.suggest_float(key, 0, 1) for key in "xabc")
        return 8 * (x - 0.7) ** 2 + noise.normal(0, 0.12)

    samplers = [optuna.samplers.TPESampler(seed=seed) for seed in range(10)]
    found = [list(importances(study_of(objective, 25, sampler))) for sampler in samplers]
    assert all(keys[0] == "x" for keys in found)
    assert sum(len(keys) > 1 for keys in found) <= 3
