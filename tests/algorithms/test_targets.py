import pytest
import torch
from torch import nn

from rlpipe.algorithms.reference import TorchLearner
from rlpipe.networks.spec import OptimizerSpec
from rlpipe.networks.trained import Trained
from support.training import EVERY_AGENT, last_checkpoint, signal_at, train

BY_UPDATES = ("agent.target_sync_unit=update", "train.gradient_steps=3")


@pytest.mark.parametrize(
    "agent",
    [
        *(EVERY_AGENT[name] for name in ("dqn", "sac")),
        ("+agent._target_=support.plugins.Contrary",),
    ],
    ids=["dqn", "sac", "plug-in"],
)
@pytest.mark.parametrize(("unit", "expected"), [("step", [6, 18]), ("update", [4, 8, 12, 16])])
def test_targets_move_by_steps_or_by_updates_across_a_resume(monkeypatch, agent, unit, expected):
    updates = []
    monkeypatch.setattr(
        TorchLearner,
        "sync_target",
        lambda own: updates.append(own.state_dict()["actor"]["updates"]),
    )
    cadence = (*BY_UPDATES, f"agent.target_sync_unit={unit}", "agent.target_sync_interval=4")
    for callbacks in ([signal_at(13)], []):
        train(*agent, *cadence, "backend=torch", "train.steps=16", "run.dir=r", callbacks=callbacks)
    assert updates == expected


@pytest.mark.parametrize(("steps", "has_moved"), [(11, False), (12, True)])
def test_td3s_targets_move_with_its_actor(backend, steps, has_moved):
    """After three updates the critics are one ahead of their targets, but not after six."""
    options = (*BY_UPDATES, "agent.rho=1", f"train.steps={steps}", f"backend={backend}")
    learner = last_checkpoint(train(*EVERY_AGENT["td3"], *options))["agent"]["learner"]
    is_level = [
        (learner[name]["target"]["1.bias"] == learner[name]["weights"]["1.bias"]).all()
        for name in ("actor", "critic1")
    ]
    assert is_level == [True, has_moved]


def test_a_target_receives_buffers_whole_and_weights_by_their_share():
    network = nn.BatchNorm1d(1, momentum=1.0)
    trained = Trained(network, OptimizerSpec(0.1, 1.0, "norm"), target=True)
    network(torch.tensor([[2.0], [4.0]]))
    network.running_var = torch.tensor([7.0])
    network.bias.data.fill_(1)
    trained.sync_target(rho=0.25)
    assert {name: value.item() for name, value in trained.target.state_dict().items()} == {
        **{"weight": 1, "bias": 0.25},
        **{"running_mean": 3, "running_var": 7, "num_batches_tracked": 1},
    }
