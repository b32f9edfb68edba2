import numpy as np
import pytest

from rlpipe.algorithms.blueprint import Blueprint
from support.algorithms import learner

PLAIN = np.random.default_rng(0).integers(-9, 9, (40, 3)).astype(np.float32)
FORMS = {
    "strided": np.repeat(PLAIN, 2, axis=1)[:, ::2],
    "by columns": np.asfortranarray(PLAIN),
    "backward": PLAIN[::-1].copy()[::-1],
    **{dtype: PLAIN.astype(dtype) for dtype in ("int32", "float64", ">f4")},
}


@pytest.fixture(params=["dqn", "sac", "td3", "ppo"])
def actor(request):
    choices = (4,) if request.param in ("dqn", "ppo") else ()
    blueprint = Blueprint(3, 4, (8,), 2, 0.1, 1.0, "norm", 1.0, choices=choices)
    return learner("fused", request.param, blueprint).actor


def test_any_array_of_the_same_numbers_gives_the_same_actions(actor):
    expected = actor.act_batch(PLAIN, None)
    assert len(np.unique(expected)) > 1
    for name, form in FORMS.items():
        assert (actor.act_batch(form, None) == expected).all(), name
        assert actor.act(form[7], None) == pytest.approx(expected[7], abs=1e-6), name


@pytest.mark.parametrize("shape", [(1, 2), (1, 4), (5, 2), (3,), (1, 3, 1)])
def test_another_width_is_refused(actor, shape):
    with pytest.raises(ValueError, match="takes rows of 3 values"):
        actor.act_batch(np.zeros(shape, np.float32), None)
