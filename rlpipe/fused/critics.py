"""The Q-networks of SAC, TD3 and DDPG. `rlpipe.agents.critics` is the reference."""

from rlpipe.core.protocols import Array, Batch
from rlpipe.fused import mlp
from rlpipe.fused.buffers import Network, Samples, Trained
from rlpipe.fused.compiler import piece


@piece
def q(critic: Network, observation: Array, action: Array) -> Array:
    mlp.feed(critic, observation, 0)
    mlp.feed(critic, action, observation.shape[1])
    return mlp.forward(critic)[:, 0]


@piece
def regress(critic: Trained, batch: Batch, samples: Samples, share: float) -> float:
    """Steps toward `samples.target`, adds a `share` of its errors, and returns the loss."""
    size, loss = len(batch.reward), 0.0
    values, delta = q(critic.online, batch.observation, batch.action), critic.deltas[-1]
    for i in range(size):
        error = values[i] - samples.target[i]
        samples.errors[i] += share * abs(error)
        loss += samples.importance[i] * error * error / 2
        delta[i, 0] = samples.importance[i] * error / size
    mlp.minimize(critic)
    return loss / size
