"""Given the same batches and noise, the two backends compute the same things."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rlpipe
from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.ppo.rollout import Minibatch
from rlpipe.algorithms.registry import make_actor
from rlpipe.core.protocols import Batch
from rlpipe.core.trees import flatten
from rlpipe.networks.spec import ACTIVATIONS, ADAM_BETAS, INITS, NetworkSpec
from rlpipe.replay.fused import FusedReplay
from rlpipe.replay.uniform import UniformReplay
from support import algorithms
from support.training import AGENTS, EVERY_AGENT, train

LEARNERS = ("dqn", "sac", "tqc", "td3", "ddpg")
seeded = settings(
    max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)


def without_narrow_norms(blueprint):
    """One or two units normalise to constants, and Adam would magnify their gradients' rounding."""
    narrowest = min((*blueprint.hidden, *(blueprint.critic_hidden or ())), default=3)
    return replace(blueprint, layer_norm=blueprint.layer_norm and narrowest > 2)


# Around the edges of a tile (4 and 16), of a mask (64), and of padded rows (128).
sizes = st.sampled_from([1, 2, 3, 5, 15, 16, 17, 63, 64, 65, 100, 128, 130, 192])
blueprints = st.builds(
    Blueprint,
    features=sizes,
    actions=st.sampled_from([1, 2, 3, 9, 33, 64]),
    hidden=st.lists(sizes, max_size=3).map(tuple),
    batch_size=sizes,
    step_size=st.sampled_from([1e-4, 1e-3]),
    gradient_limit=st.sampled_from([1e-3, 0.1, 40.0, math.inf]),
    gradient_clip=st.sampled_from(["norm", "value"]),
    rho=st.sampled_from([0.005, 0.5, 1.0]),
    device=st.just("cpu"),
    activation=st.sampled_from(ACTIVATIONS),
    layer_norm=st.booleans(),
    init=st.sampled_from(INITS),
    critic_hidden=st.none() | st.lists(sizes, max_size=2).map(tuple),
    critic_step_size=st.sampled_from([None, 3e-4]),
).map(without_narrow_norms)
ENTROPY_KEYS = {
    "entropy_temperature": st.sampled_from(["auto", 0, 0.3]),
    "initial_temperature": st.sampled_from([1, 0.1]),
    "target_entropy": st.sampled_from(["auto", 2.5]),
}
OWN_KEYS = {
    "dqn": {
        **dict.fromkeys(("double", "dueling", "noisy", "categorical"), st.booleans()),
        "atom_size": st.sampled_from([2, 5, 21]),
        "v_min": st.sampled_from([-3, 0.0]),
        "v_max": st.just(2.5),
    },
    "sac": ENTROPY_KEYS,
    "tqc": {
        **ENTROPY_KEYS,
        "quantiles": st.sampled_from([4, 25, 70]),
        "dropped_quantiles": st.sampled_from([0, 1, 3]),
    },
    "td3": {"policy_delay": st.sampled_from([1, 2]), "target_noise": st.sampled_from([0.0, 0.4])},
    "ddpg": {},
}


def random_observations(blueprint, rng):
    size = blueprint.batch_size
    columns = [rng.standard_normal((size, blueprint.features), np.float32)]
    for n in blueprint.choices if blueprint.mask_size else ():
        columns.append((rng.random((size, n)) < 0.5) | (np.arange(n) == rng.integers(n)))
    return np.hstack(columns)


def random_batch(agent, blueprint, rng):
    size, actions = blueprint.batch_size, blueprint.actions
    action = rng.integers(actions, size=size)
    if agent not in ("dqn", "rainbow"):
        action = rng.uniform(-1, 1, (size, actions)).astype(np.float32)
    return Batch(
        observation=random_observations(blueprint, rng),
        action=action,
        reward=2 * rng.standard_normal(size, np.float32),  # on both sides of Huber's bend
        next_observation=random_observations(blueprint, rng),
        discount=rng.choice(np.float32([0, 0.9]), size),
    )


def pair(agent, blueprint, **keys):
    backends = ("torch", "fused")
    return [algorithms.learner(name, agent, blueprint, **keys) for name in backends]


@pytest.mark.parametrize("agent", LEARNERS)
@seeded
@given(blueprint=blueprints, weighted=st.booleans(), data=st.data())
def test_metrics_gradients_and_weights_agree(agent, blueprint, weighted, data):
    if agent == "dqn" and data.draw(st.booleans()):
        blueprint = replace(blueprint, choices=(blueprint.actions,), mask_size=blueprint.actions)
    reference, fused = pair(agent, blueprint, **data.draw(st.fixed_dictionaries(OWN_KEYS[agent])))
    rng = np.random.default_rng(1)
    for _ in range(3):
        fused.load_state_dict(reference.state_dict())  # so that rounding does not build up
        before = flatten(reference.state_dict())
        batch = random_batch(agent, blueprint, rng)
        importance = rng.random(blueprint.batch_size, np.float32) if weighted else None
        expected, actual = reference.update(batch, importance), fused.update(batch, importance)
        assert actual["loss"] == pytest.approx(expected["loss"], rel=1e-4, abs=1e-6)
        assert actual["gradient_norm"] == pytest.approx(expected["gradient_norm"], rel=1e-3)
        assert actual == pytest.approx(expected, rel=1e-4, abs=1e-4)
        assert fused.gauges() == pytest.approx(reference.gauges())
        assert fused.errors() == pytest.approx(reference.errors(), abs=1e-4)
        fused.sync_target()
        reference.sync_target()
        assert_alike(reference, fused, before)


@pytest.mark.parametrize("agent", LEARNERS)
def test_the_gradient_norm_is_over_the_networks_that_took_a_step(agent):
    # After Adam's first step, its first moment is a fixed share of the gradient.
    blueprint = Blueprint(3, 2, (5,), 8, 1e-3, math.inf, "norm", 1.0)
    batch = random_batch(agent, blueprint, np.random.default_rng(1))
    for learner in pair(agent, blueprint):
        metrics, state = learner.update(batch), learner.state_dict()
        networks = state.keys() - {"rng", "temperature"}
        moments = [m.ravel() for name in networks for m in state[name]["first_moment"].values()]
        norm = np.linalg.norm(np.concatenate(moments)) / (1 - ADAM_BETAS[0])
        assert metrics["gradient_norm"] == pytest.approx(norm, rel=1e-4)
        assert ("policy_loss" in metrics) == (agent in ("sac", "tqc", "ddpg"))  # TD3's actor waits


@seeded
@given(
    blueprint=blueprints,
    choices=st.lists(st.sampled_from([1, 2, 5, 17]), max_size=3),
    entropy_weight=st.sampled_from([0.0, 0.3]),
    continuous=st.sampled_from([0, 0, 1, 9]),
    masked=st.booleans(),
    size=sizes | st.sampled_from([257, 520]),  # which go through in several chunks
)
def test_ppo_agrees(blueprint, choices, entropy_weight, continuous, masked, size):
    actions = sum(choices) + continuous or 2
    sizes = {"actions": actions, "choices": tuple(choices), "mask_size": masked * sum(choices)}
    blueprint = replace(blueprint, batch_size=size, **sizes)
    reference, fused = pair("ppo", blueprint, entropy_weight=entropy_weight)
    rng = np.random.default_rng(1)
    for _ in range(3):
        fused.load_state_dict(reference.state_dict())
        before = flatten(reference.state_dict())
        observation = random_observations(blueprint, rng)
        drawn = [
            np.ravel(reference.actor.act(row, np.random.default_rng(n)))
            for n, row in enumerate(observation)
        ]
        first = fused.actor.act(observation[0], np.random.default_rng(0))
        assert np.ravel(first) == pytest.approx(drawn[0], abs=1e-5)
        action, (shift, advantage, target) = np.float32(drawn), rng.standard_normal((3, size), "f")
        assessed = reference.log_probs_and_values(observation, action)
        assert fused.log_probs_and_values(observation, action) == pytest.approx(assessed, abs=1e-4)
        for each in (reference, fused):
            few = each.log_probs(observation[:3], action[:3])
            assert few == pytest.approx(assessed[0, :3], abs=1e-4)
            few = each.log_probs_and_values(observation[:3], action[:3])
            assert few == pytest.approx(assessed[:, :3], abs=1e-4)
        batch = Minibatch(observation, action, assessed[0] + shift / 4, advantage, target)
        expected, actual = reference.update(batch), fused.update(batch)
        norm = expected.pop("gradient_norm")
        assert actual.pop("gradient_norm") == pytest.approx(norm, rel=1e-4)
        assert actual == pytest.approx(expected, abs=1e-4)
        assert fused.gauges() == reference.gauges()
        assert_alike(reference, fused, before)


def assert_alike(reference, fused, before):
    expected, actual = flatten(reference.state_dict()), flatten(fused.state_dict())
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        if not isinstance(value, np.ndarray):
            assert actual[key] == value
            continue
        # The moments hold the gradient and its square. Weights are judged by their change.
        start = 0 if "moment" in key else before[key]
        error, change = np.linalg.norm(actual[key] - value), np.linalg.norm(value - start)
        rounding = 1e-7 * np.linalg.norm(value) + 1e-9
        assert error <= (1e-3 if "moment" in key else 2e-2) * change + rounding, key


@pytest.mark.parametrize("agent", LEARNERS)
@seeded
@given(blueprint=blueprints, explore=st.booleans(), data=st.data())
def test_actions_agree(agent, blueprint, explore, data):
    seen = np.random.default_rng(1).standard_normal((data.draw(sizes), blueprint.features), "f")
    expected, actual = (
        learner.actor.act_batch(seen, np.random.default_rng(2) if explore else None)
        for learner in pair(agent, blueprint, **data.draw(st.fixed_dictionaries(OWN_KEYS[agent])))
    )
    assert actual == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("log_std", [-25, 5])
def test_a_clamped_deviation_gets_no_gradient(log_std):
    blueprint = Blueprint(3, 1, (), 8, 1e-3, math.inf, "norm", 1.0)
    for learner in pair("sac", blueprint):
        state = learner.state_dict()
        state["actor"]["weights"]["0.bias"][1] = log_std
        learner.load_state_dict(state)
        learner.update(random_batch("sac", blueprint, np.random.default_rng(1)))
        mean, deviation = learner.state_dict()["actor"]["first_moment"]["0.bias"]
        assert mean != 0
        assert deviation == 0


@pytest.mark.parametrize("agent", [*LEARNERS, "rainbow"])
@pytest.mark.parametrize("column", ["observation", "reward", "next_observation"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_nan_reaches_the_loss(agent, column, activation):
    blueprint = Blueprint(4, 2, (64, 64), 8, 1e-3, 1.0, "value", 1.0, activation=activation)
    batch = random_batch(agent, blueprint, np.random.default_rng(1))
    getattr(batch, column)[3] = math.nan
    assert math.isnan(algorithms.learner("fused", agent, blueprint).update(batch)["loss"])


@pytest.mark.parametrize(
    ("shape", "dtype"), [((), np.int64), ((1,), np.float32), ((3,), np.float32)]
)
def test_replay_draws_the_same_batches(shape, dtype):
    batches = []
    for kind in (UniformReplay, FusedReplay):
        replay, rng = (
            kind(7, 2, shape, dtype, np.random.default_rng(0)),
            np.random.default_rng(1),
        )
        for step in range(10):
            row = rng.random(2), rng.integers(9, size=shape), step, rng.random(2), step / 10
            replay.add_batch([[value] for value in row])
        batches.append(replay.sample(20))
    for expected, actual in zip(*batches, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("agent", [*AGENTS, "rainbow"])
def test_a_policy_loads_on_the_other_backend(agent, backend):
    folder = train(f"backend={backend}", *EVERY_AGENT[agent]).run_dir
    torch, fused = (rlpipe.load_policy(folder, backend=name) for name in ("torch", "fused"))
    for observation in np.random.default_rng(0).normal(size=(20, 2)):
        assert fused.act(observation) == pytest.approx(torch.act(observation), abs=1e-5)


def test_weights_that_do_not_fit_are_refused_before_any_kernel_reads_them():
    spec = NetworkSpec(3, (8,), 2)
    weights = spec.initial_weights(np.random.default_rng(0))
    with pytest.raises(ValueError, match="takes rows of 3 values"):
        algorithms.actor("fused", "dqn", weights).act(np.zeros(300, np.float32), None)
    with pytest.raises(ValueError, match="do not fit"):
        make_actor("fused", "dqn", spec, weights | {"1.weight": np.zeros((2, 900), "f")}, {})
    for head in ({"atoms": 3}, {"atoms": 0}, {"atoms": 2, "dueling": True}):
        with pytest.raises(ValueError, match="does not fit"):
            make_actor("fused", "dqn", spec, weights, head)
