import pytest

from rlpipe.core.schedules import Schedule


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        ("linear", [1, 0.68, 0.52, 0.04, 0.04]),
        ("cosine", [1, 0.76, 0.52, 0.04, 0.04]),
        ("exponential", [1, 0.04 ** (1 / 3), 0.2, 0.04, 0.04]),
        ("constant", [1, 1, 1, 1, 1]),
    ],
)
def test_curves_in_either_unit(curve, expected):
    positions = (0, 2, 3, 6, 600)
    by_step, by_episode = (Schedule(curve, 1, 0.04, 6, unit) for unit in ("step", "episode"))
    assert [by_step.at(n, 1) for n in positions] == pytest.approx(expected)
    assert [by_episode.at(1, n) for n in positions] == pytest.approx(expected)
    assert by_step.final == expected[-1]
