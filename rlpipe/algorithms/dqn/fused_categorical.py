"""A distribution over returns, as kernels (Bellemare et al. 2017). Each array here is [atom]."""

import numpy as np

from rlpipe.algorithms.dqn.network import Head
from rlpipe.core.protocols import Array
from rlpipe.kernels.compiler import inlined


@inlined
def softmax(probabilities: Array, logits: Array) -> float:
    """Fills `probabilities`. Returns what to take from a logit to get a log-probability."""
    highest, total = logits[0], np.float32(0)
    for j in range(len(logits)):
        highest = max(highest, logits[j])
    for j in range(len(logits)):
        probabilities[j] = np.exp(logits[j] - highest)
        total += probabilities[j]
    for j in range(len(logits)):
        probabilities[j] /= total
    return float(highest + np.log(total))


@inlined
def mean(probabilities: Array, head: Head) -> float:
    atom = 0.0
    for j in range(len(probabilities)):
        atom += j * probabilities[j]
    return head.v_min + atom * _spacing(head)


@inlined
def project(out: Array, probabilities: Array, head: Head, reward: float, discount: float) -> None:
    """Gives `out` the distribution of `reward + discount * Z`, as `losses.project` does."""
    last = head.atoms - 1
    for j in range(len(out)):
        out[j] = 0
    lowest = (reward + discount * head.v_min - head.v_min) / _spacing(head)
    for j in range(len(out)):
        position = lowest + discount * j
        position = 0 if position < 0 else last if position > last else position  # keeps a NaN
        below = min(int(position), last - 1) if position > 0 else 0
        out[below] += probabilities[j] * (below + 1 - position)
        out[below + 1] += probabilities[j] * (position - below)


@inlined
def divergence(probabilities: Array, logits: Array, target: Array) -> float:
    """The KL divergence from `target` to the softmax of `logits`, which fills `probabilities`."""
    shift, total = softmax(probabilities, logits), 0.0
    for j in range(len(target)):
        if target[j] != 0:
            total += target[j] * (np.log(target[j]) - logits[j] + shift)
    return total


@inlined
def _spacing(head: Head) -> float:
    return (head.v_max - head.v_min) / (head.atoms - 1)
