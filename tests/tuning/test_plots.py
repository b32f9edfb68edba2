import optuna
import pytest

from rlpipe.tuning.lessons import importances
from rlpipe.tuning.plots import _importances


@pytest.mark.parametrize(("slope", "bars"), [(0, 0), (1, 1)])
def test_tied_trials_show_no_importances(slope, bars):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(lambda trial: slope * trial.suggest_float("x", 0, 1), n_trials=6)
    assert len(_importances(importances(study)).axes[0].patches) == bars
