"""The matrix product gives NumPy's answer, and a row's bits depend on nothing but that row."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlpipe.kernels import buffers, mlp
from rlpipe.kernels.compiler import Kernel
from rlpipe.networks.spec import ACTIVATIONS, NetworkSpec, OptimizerSpec

seeded = settings(max_examples=40, deadline=None, derandomize=True)
# Around the edges of few outputs (8), of the tiles (4 to 128), and of a mask (64).
sizes = st.sampled_from([1, 3, 8, 9, 17, 49, 64, 65, 128, 130, 200])
specs = st.builds(
    NetworkSpec, sizes, st.lists(sizes, max_size=3), sizes, st.sampled_from(ACTIVATIONS)
)


@Kernel
def forward(network, samples):
    mlp.predict(network, samples)


@Kernel
def gradient(net, samples, adding):
    mlp.predict(net.online, samples)
    mlp.weight_gradient(net, adding)


def outputs(spec, weights, samples):
    network = buffers.network(spec, weights, len(samples))
    forward(network, samples)
    return network.values[-1, : len(samples), : spec.outputs]


def partly_zeros(rng, rows, columns):
    """The rows go from empty to full, so that one alone takes another tile than all together."""
    is_kept = rng.random((rows, columns)) < rng.random((rows, 1))
    return rng.standard_normal((rows, columns), np.float32) * is_kept


@seeded
@given(spec=specs, count=sizes)
def test_a_row_has_the_same_bits_in_any_batch(spec, count):
    rng = np.random.default_rng(0)
    weights, samples = spec.initial_weights(rng), partly_zeros(rng, count, spec.inputs)
    together = outputs(spec, weights, samples)
    for row in range(0, count, 7):
        assert outputs(spec, weights, samples[row : row + 1]).tobytes() == together[row].tobytes()


@seeded
@given(shape=st.tuples(sizes, sizes, sizes), count=sizes, dead=st.sampled_from([0, 0.9]))
def test_outputs_and_added_gradients_are_numpys(shape, count, dead):
    rng, spec = np.random.default_rng(0), NetworkSpec(shape[0], shape[1:2], shape[2])
    weights, x = spec.initial_weights(rng), partly_zeros(rng, count, spec.inputs)
    weights["0.bias"][rng.random(shape[1]) < dead] = -100
    net = buffers.trained(spec, weights, count, OptimizerSpec(0, 0, "norm"), shared=False)
    net.deltas[-1, :count, : spec.outputs] = dy = rng.standard_normal((count, spec.outputs))
    for adding in (False, True):
        gradient(net, x, adding)

    hidden = np.maximum(x @ weights["0.weight"].T + weights["0.bias"], 0)
    y, dh = hidden @ weights["1.weight"].T + weights["1.bias"], dy @ weights["1.weight"]
    dh *= hidden > 0
    np.testing.assert_allclose(net.online.values[-1, :count, : spec.outputs], y, atol=1e-4)
    expected = {"0.weight": dh.T @ x, "0.bias": dh.sum(0), "1.weight": dy.T @ hidden}
    actual = buffers.views(net.online.layers, net.adam.gradient)
    for name, once in (expected | {"1.bias": dy.sum(0)}).items():
        np.testing.assert_allclose(actual[name], 2 * once, atol=1e-3)
    assert np.count_nonzero(net.adam.gradient) == sum(map(np.count_nonzero, actual.values()))


def test_padding_is_never_taken_for_a_unit():
    # Overflow leaves NaN in padding.
    spec, samples = NetworkSpec(65, (), 64), np.eye(4, 65, 61, np.float32)
    network = buffers.network(spec, {"0.weight": np.ones((64, 65)), "0.bias": np.zeros(64)}, 4)
    network.values[0, :, 65:] = np.nan
    forward(network, samples)
    assert (network.values[-1, :, :64] == 1).all()


@pytest.mark.slow
def test_the_tiles_of_the_other_kind_of_cpu_are_right_too(tmp_path):
    script = (
        "import sys, pytest; from rlpipe.kernels import compiler; "
        "compiler.HAS_AVX512 = not compiler.HAS_AVX512; "
        f"sys.exit(pytest.main([{str(Path(__file__))!r}, '-m', 'not slow', '-pno:cacheprovider']))"
    )
    own_cache = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=own_cache, check=True)
