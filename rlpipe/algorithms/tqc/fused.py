"""TQC as kernels. `reference.py` has the same in torch.

Atoms are kept as [atom, sample], so that each lane of an instruction works on a sample of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.critics import fused as critics
from rlpipe.algorithms.fused import Samples
from rlpipe.algorithms.sac import fused as sac
from rlpipe.algorithms.tqc.options import CRITICS, TQC
from rlpipe.core.protocols import Array, Batch
from rlpipe.kernels import buffers, lanes, mlp
from rlpipe.kernels.buffers import Trained
from rlpipe.kernels.compiler import Kernel, inlined, subroutine
from rlpipe.kernels.lanes import LANES, if_below, load, store

Actor = sac.Actor
_ZERO, _HALF, _ONE = (np.float32(value) for value in (0, 0.5, 1))


class Atoms(NamedTuple):
    targets: Array  # of all critics. The lowest `kept` come first
    kept: int
    own: Array  # one critic's quantiles, and then the loss's slope for each
    losses: Array  # [sample]


@inlined
def _move_highest_to_the_end(atoms: Array, kept: int) -> None:
    """Does as much of a bubble sort as it takes for the first `kept` atoms to be the lowest."""
    for i in range(0, atoms.shape[1], LANES):
        for last in range(len(atoms) - 1, kept - 1, -1):
            highest = load(atoms, 0, i)
            for k in range(last):
                other = load(atoms, k + 1, i)
                store(if_below(highest, other, highest, other), atoms, k, i)
                highest = if_below(highest, other, other, highest)
            store(highest, atoms, last, i)


@subroutine
def _set_targets(
    parts: sac.Parts, atoms: Atoms, batch: Batch, samples: Samples, temperature: float
) -> None:
    """Fills `atoms.targets` for the actions in `parts.drawn`, and `samples.target` with means."""
    size, targets, quantiles = len(batch.reward), atoms.targets, len(atoms.own)
    for n in range(CRITICS):
        outputs = critics.outputs(
            parts.critics[n].target, batch.next_observation, parts.drawn.action
        )
        for i in range(size):
            bonus = -np.float32(temperature) * parts.drawn.log_prob[i]
            for m in range(quantiles):
                value = outputs[i, m] + bonus
                targets[n * quantiles + m, i] = batch.reward[i] + batch.discount[i] * value
    _move_highest_to_the_end(targets, atoms.kept)
    for i in range(size):
        samples.target[i] = samples.errors[i] = 0
    for k in range(atoms.kept):
        for i in range(size):
            samples.target[i] += targets[k, i] * np.float32(1 / atoms.kept)


@inlined
def _quantile_huber(atoms: Atoms) -> None:
    """The sums of `losses.quantile_huber`, and in place of each quantile the slope downhill."""
    targets, kept, own, losses = atoms
    for i in range(0, len(losses), LANES):
        loss = lanes.zeros()
        for m in range(len(own)):
            share, quantile, slope = (
                np.float32((m + 0.5) / len(own)),
                load(own, m, i),
                lanes.zeros(),
            )
            own_loss = lanes.zeros()
            for k in range(kept):
                error = load(targets, k, i) - quantile
                bounded = if_below(_ONE, error, _ONE, if_below(error, -_ONE, -_ONE, error))
                pull = bounded * if_below(error, _ZERO, _ONE - share, share)
                slope, own_loss = slope + pull, own_loss + pull * (error - _HALF * bounded)
            store(slope, own, m, i)
            loss = loss + own_loss
        store(loss, losses, i)


@subroutine
def _regress(
    critic: Trained, atoms: Atoms, batch: Batch, samples: Samples
) -> tuple[float, float, float]:
    """Steps a critic toward the targets. Returns its loss, mean value and gradient's norm."""
    size, quantiles, loss, total = len(batch.reward), len(atoms.own), 0.0, 0.0
    outputs = critics.outputs(critic.online, batch.observation, batch.action)
    for i in range(size):
        value = np.float32(0)
        for m in range(quantiles):
            atoms.own[m, i] = outputs[i, m]
            value += outputs[i, m]
        samples.errors[i] += abs(value / quantiles - samples.target[i]) / CRITICS
        total += float(value) / quantiles
    _quantile_huber(atoms)
    for i in range(size):
        weight = np.float32(samples.importance[i] / (size * quantiles * atoms.kept))
        loss += weight * atoms.losses[i]
        for m in range(quantiles):
            critic.deltas[-1, i, m] = -weight * atoms.own[m, i]
    return loss, total / size, mlp.minimize(critic)


@inlined
def _value_drawn_actions(parts: sac.Parts, observation: Array, quantiles: int) -> float:
    """Returns the mean of every atom, and gives each critic's outputs their slopes in that."""
    total, share = 0.0, 1 / (CRITICS * quantiles)
    for critic in parts.critics:
        outputs = critics.outputs(critic.online, observation, parts.drawn.action)
        for i in range(len(observation)):
            for m in range(quantiles):
                total += outputs[i, m]
                critic.deltas[-1, i, m] = share
    return total * share / len(observation)


@Kernel
def _update(
    parts: sac.Parts, atoms: Atoms, batch: Batch, samples: Samples, noise: Array
) -> tuple[float, ...]:
    """One update. It returns what SAC's does."""
    temperature = sac.temperature_of(parts)
    sac.draw(parts.drawn, parts.policy.online, batch.next_observation, noise[0])
    _set_targets(parts, atoms, batch, samples, temperature)
    loss = q = norm = 0.0
    for critic in parts.critics:
        own_loss, own_q, own_norm = _regress(critic, atoms, batch, samples)
        loss, q, norm = loss + own_loss, q + own_q / CRITICS, math.hypot(norm, own_norm)
    sac.draw(parts.drawn, parts.policy.online, batch.observation, noise[1])
    value = _value_drawn_actions(parts, batch.observation, len(atoms.own))
    log_prob, policy_norm = sac.update_policy_and_temperature(parts, temperature)
    return loss, q, temperature * log_prob - value, -log_prob, math.hypot(norm, policy_norm)


class Learner(sac.Learner):
    def __init__(self, blueprint: Blueprint, options: TQC, rng: np.random.Generator) -> None:
        super().__init__(blueprint, options, rng, critic_outputs=options.quantiles)
        width = buffers.padded_width(blueprint.batch_size)
        targets, own = (buffers.zeros(n * options.quantiles, width) for n in (CRITICS, 1))
        losses = buffers.zeros(width)[: blueprint.batch_size]  # whole lanes are written
        self._atoms = Atoms(targets, options.kept_atoms, own, losses)

    def _run_kernel(self, batch: Batch, samples: Samples) -> tuple[float, ...]:
        return _update(self._parts, self._atoms, batch, samples, self._noise)
