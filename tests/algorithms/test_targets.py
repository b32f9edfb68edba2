import torch
from torch import nn

from rlpipe.networks.spec import OptimizerSpec
from rlpipe.networks.trained import Trained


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
