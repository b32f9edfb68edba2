import math

import numpy as np
import pytest
import torch
from sb3_contrib.common.utils import quantile_huber_loss

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.tqc import losses
from rlpipe.core.protocols import Batch
from support import algorithms
from support.commands import refusal


def test_the_loss_is_as_on_paper(backend):
    blueprint = Blueprint(1, 1, (), 1, 1e-3, math.inf, "norm", 1.0)
    keys = {"quantiles": 2, "dropped_quantiles": 1, "entropy_temperature": 0}
    learner = algorithms.learner(backend, "tqc", blueprint, **keys)
    state = learner.state_dict()
    quantiles = {"critic1": ([0, 2], [-1, 8]), "critic2": ([1, 1], [6, 2])}
    for name, pair in quantiles.items():
        for group, bias in zip(("weights", "target"), pair, strict=True):
            state[name][group] = {"0.weight": np.zeros((2, 2), "f"), "0.bias": np.float32(bias)}
    learner.load_state_dict(state)
    row = np.ones((1, 1), np.float32)
    metrics = learner.update(Batch(row, row, np.float32([1]), row, np.float32([0.5])))
    # 8 and 6 are dropped, so the targets are 1 + (-1, 2) / 2. The quantiles are at 1/4 and 3/4.
    first = (1 / 4 * 0.125 + 1 / 4 * 1.5) + (1 / 4 * 1 + 0)
    second = (3 / 4 * 0.125 + 1 / 4 * 0.5) + (1 / 4 * 0.125 + 3 / 4 * 0.5)
    assert metrics["loss"] == pytest.approx((first + second) / 4)
    assert metrics["policy_loss"] == pytest.approx(-1, abs=0.01)  # nothing is dropped there
    assert learner.errors() == pytest.approx([0.25])


def test_the_loss_is_sb3_contribs():
    own, targets = (
        3 * torch.randn(9, n, generator=torch.Generator().manual_seed(n)) for n in (5, 8)
    )
    theirs = quantile_huber_loss(own, targets, sum_over_quantiles=False)
    assert losses.quantile_huber(own, targets).mean().item() == pytest.approx(theirs.item())


def test_it_must_keep_a_quantile():
    assert "must be below agent.quantiles" in refusal("train", "agent=tqc", "agent.quantiles=2")
