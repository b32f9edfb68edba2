"""An agent that shares nothing with rlpipe's but the base classes."""

from pathlib import Path

import torch

from rlpipe import plugins


class Cheapest(plugins.Actor):
    def act(self, observation, rng):
        return int(self.output(observation).argmin())

    def best(self, output):
        return output.argmin(dim=1)


class Contrary(plugins.Learner):
    """Learns each action's cost, which is the negative of its reward."""

    def __init__(self, blueprint, rng):
        super().__init__(blueprint, rng)
        weights = blueprint.mlp(blueprint.features, blueprint.actions, rng)
        self.actor = Cheapest(weights, blueprint.head, blueprint.device, blueprint.encoder)
        self.costs = self.add_network("actor", self.actor.network)

    def update(self, batch, importance=None):
        observation, action, reward, _, _ = self.tensors(batch)
        self.last_errors = self.costs.online(observation).gather(1, action[:, None])[:, 0] + reward
        loss = self.mean(self.last_errors**2, importance)
        self.costs.minimize(loss)
        return loss.item()


class SelfTaught(Contrary):
    """Changes its weights without `minimize`, and has a gauge of its own."""

    def update(self, batch, importance=None):
        for parameter in self.costs.parameters:
            parameter.data *= 0.99
        return 1.0

    def gauges(self):
        return super().gauges() | {"decay": 0.99}


class Gauged(plugins.DQNLearner):
    """DQN, with a gauge that does not call the base class's."""

    def gauges(self):
        return {"answer": 42.0}


class Particular(Contrary):
    """Has an argument of its own with the name of one of rlpipe's newer keys."""

    def __init__(self, blueprint, rng, activation="swish"):
        super().__init__(blueprint, rng)
        Path("received").write_text(activation)


class Linear(torch.nn.Linear):
    def forward(self, observations, rng=None):
        return super().forward(observations)


class Homemade(Cheapest):
    """Its network is a module of its own, with nothing of rlpipe's."""

    def __init__(self, weights, head, device="cpu", encoder=None):
        self.head, self.device, self.network = head, device, Linear(2, 2)
        self.network.load_state_dict({name: torch.tensor(own) for name, own in weights.items()})


class Unteachable(plugins.Learner):
    def __init__(self, blueprint, rng):
        super().__init__(blueprint, rng)
        self.actor = Homemade({"weight": [[1.0, 0], [0, 1]], "bias": [0.0, 0]}, blueprint.head)
        self.add_network("actor", self.actor.network, False)

    def update(self, batch, importance=None):
        return 0.0
