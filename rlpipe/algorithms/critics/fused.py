"""The critics as kernels. `reference.py` has the same in torch."""

from functools import partial

from rlpipe.algorithms.fused import FusedLearner, Samples
from rlpipe.core.protocols import Array, Batch
from rlpipe.kernels import mlp
from rlpipe.kernels.buffers import Network, Trained
from rlpipe.kernels.compiler import subroutine


def add(learner: FusedLearner, count: int, outputs: int = 1) -> list[Trained]:
    """Gives the learner `count` critics with target copies, named `critic1` and so on."""
    plan, rng = learner.blueprint.for_critics, learner.rng
    spec = plan.network(plan.features + plan.actions, outputs)
    add_critic = partial(learner.add_network, has_target=True, is_critic=True)
    return [add_critic(f"critic{n + 1}", spec, spec.initial_weights(rng)) for n in range(count)]


@subroutine
def outputs(critic: Network, observation: Array, action: Array) -> Array:
    """The critic's outputs, as [sample, output]. The next pass through it overwrites them."""
    mlp.feed(critic, observation, 0)
    mlp.feed(critic, action, observation.shape[1])
    return mlp.forward(critic)


@subroutine
def q(critic: Network, observation: Array, action: Array) -> Array:
    """The value of each sample, from a critic with one output."""
    return outputs(critic, observation, action)[:, 0]


@subroutine
def regress(
    critic: Trained, batch: Batch, samples: Samples, share: float
) -> tuple[float, float, float]:
    """Steps a critic toward `samples.target`, and adds a `share` of each error to `samples.errors`.

    Returns its loss, that share of its mean value, and its gradient's norm.
    """
    size, loss, total = len(batch.reward), 0.0, 0.0
    values, delta = q(critic.online, batch.observation, batch.action), critic.deltas[-1]
    for i in range(size):
        error = values[i] - samples.target[i]
        samples.errors[i] += share * abs(error)
        loss += samples.importance[i] * error * error / 2
        total += values[i]
        delta[i, 0] = samples.importance[i] * error / size
    norm = mlp.minimize(critic)
    return loss / size, share * total / size, norm
