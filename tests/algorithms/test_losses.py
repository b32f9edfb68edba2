import math

import pytest
import torch
from torch import tensor

from rlpipe.algorithms.critics.reference import half_squared_error
from rlpipe.algorithms.dqn import losses as dqn
from rlpipe.algorithms.ppo import losses as ppo
from rlpipe.algorithms.sac import losses as sac
from rlpipe.algorithms.td3.reference import smoothed

LOG_PEAK = -0.5 * math.log(2 * math.pi)


def test_huber():
    assert dqn.huber(tensor([2.0, 3.0]), tensor([2.5, -1.0])).tolist() == [0.125, 3.5]


def test_dueling():
    q = dqn.dueling(tensor([[[10.0]]]), tensor([[[1.0], [2.0], [6.0]]]))
    assert q.flatten().tolist() == [8, 9, 13]


@pytest.mark.parametrize(
    ("reward", "discount", "projected"),
    [
        (0, 1, [0.5, 0.25, 0.25]),  # every atom lands exactly on an atom
        (1, 0.5, [0.25, 0.625, 0.125]),  # on 1, 2 and 3
        (2, 0, [0, 1, 0]),
        (9, 1, [0, 0, 1]),
        (-9, 1, [1, 0, 0]),
    ],
)
def test_project(reward, discount, projected):
    arguments = (
        tensor([0.0, 2, 4]),
        tensor([reward]),
        tensor([discount]),
        tensor([[0.5, 0.25, 0.25]]),
    )
    assert dqn.project(*arguments)[0].tolist() == projected


def test_divergence():
    predicted, target = tensor([[0.25, 0.25, 0.5]] * 2), tensor([[0.5, 0.5, 0], [0.25, 0.25, 0.5]])
    assert dqn.kl_divergence(predicted.log(), target).tolist() == pytest.approx([math.log(2), 0])


def test_smoothed():
    action = smoothed(tensor([0.0, 0.0, 0.75]), tensor([0.25, -2, 2]), noise_limit=0.5)
    assert action.tolist() == [0.25, -0.5, 1]


def test_squashed_gaussian():
    # Before tanh: 0 with deviation 1, and ln 2 with deviation 2. tanh(ln 2) = 0.6.
    head = tensor([[0, math.log(2) - 2, 0, math.log(2)]])
    action, log_prob = sac.squashed_gaussian(head, tensor([[0.0, 1.0]]))
    assert action[0].tolist() == pytest.approx([0, 0.6])
    assert log_prob.item() == pytest.approx(2 * LOG_PEAK - 0.5 - math.log(2) - math.log(0.64))


def test_squashed_gaussian_when_saturated():
    # The log-deviation is held at 2, and log(1 - tanh²x) tends to ln 4 - 2|x|.
    action, log_prob = sac.squashed_gaussian(tensor([[50.0, 99], [-50, 99]]), torch.zeros(2, 1))
    assert action.tolist() == [[1], [-1]]
    assert log_prob.tolist() == pytest.approx([LOG_PEAK - 2 - math.log(4) + 100] * 2)


def test_soft_target():
    reward, discount, next_q = tensor([1.0, 2.0]), tensor([0.5, 0.0]), tensor([4.0, 4.0])
    target = sac.soft_target(reward, discount, next_q, tensor([-2.0, -2.0]), tensor([0.25]))
    assert target.tolist() == [3.25, 2]


def test_critic():
    assert half_squared_error(tensor([1.0, 5.0]), tensor([2.0, 2.0])).tolist() == [0.5, 4.5]


def test_soft_actor():
    assert sac.soft_actor(tensor([1.0, 3.0]), tensor([-2.0, 4.0]), tensor([0.5])).item() == -1.5


@pytest.mark.parametrize(("log_prob", "slope"), [([-1.0, -3.0], 3), ([2.0, 4.0], -2)])
def test_the_temperature_falls_only_while_entropy_is_above_its_target(log_prob, slope):
    log_temperature = tensor([0.5], requires_grad=True)
    loss = sac.temperature(log_temperature, tensor(log_prob), target_entropy=-1)
    loss.backward()
    assert (loss.item(), log_temperature.grad.item()) == (slope / 2, slope)


def test_categorical_adds_up_its_groups():
    logits = tensor([[5, 5 + math.log(3), -1, -1, -1]])  # odds of 1:3, and of 1:1:1
    log_prob, entropy = ppo.categorical(logits, tensor([[1, 2]]), [2, 3])
    assert log_prob.item() == pytest.approx(math.log(3 / 4 / 3))
    assert entropy.item() == pytest.approx(math.log(4) - 3 / 4 * math.log(3) + math.log(3))


def test_gaussian():
    head = tensor([[1.0, 0.0, math.log(2), 0.0]])  # deviations of 2 and 1
    log_density, entropy = ppo.gaussian(head, tensor([[5.0, 0.0]]))
    assert log_density.item() == pytest.approx(2 * LOG_PEAK - 2 - math.log(2))
    assert entropy.item() == pytest.approx(1 - 2 * LOG_PEAK + math.log(2))


def test_the_clipped_objective_takes_the_worse_of_the_two():
    ratio, advantage = tensor([2, 2, 0.5, 0.5, 1.1]), tensor([10.0, -10, 10, -10, 10])
    loss = ppo.clipped(ratio, advantage, 0.2)
    assert loss.tolist() == pytest.approx([-12, 20, -5, 8, -11])
