import pytest

from rlpipe import plugins
from rlpipe.replay.packing import Packing
from support.learning_tasks import chosen
from support.training import EVERY_AGENT, outcome, signal_at, stored_transitions, train

AGENTS = {
    "dqn": (),
    "torch": ("backend=torch",),
    "prioritized": ("replay=prioritized", "agent.n_step=3", "env.num_envs=2", "replay.capacity=25"),
    "ppo": EVERY_AGENT["ppo"],
    "normalized ppo": (*EVERY_AGENT["ppo"], "env.normalize_observations=true"),
}


class AsReleased(plugins.Replay):
    def __init__(self, capacity, features, action_shape, action_dtype, rng, observation_dtype):
        super().__init__(capacity, features, action_shape, action_dtype, rng, observation_dtype)


@pytest.mark.slow
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("agent", AGENTS)
def test_indices_teach_what_one_hot_rows_did_and_go_on_from_them(monkeypatch, agent, mixed):
    options = (*chosen("Catalogue", mixed=mixed), *AGENTS[agent])
    with monkeypatch.context() as patch:
        patch.setattr(Packing, "is_worthwhile", False)
        one_hot = train(*options)
        train(*options, "run.dir=run", callbacks=[signal_at(16)])
    train(*options, "run.dir=run", callbacks=[signal_at(40)])
    resumed = train(*options, "run.dir=run")
    assert train(*options).weights_sha256 == resumed.weights_sha256 == one_hot.weights_sha256
    assert outcome(resumed)[1] == outcome(one_hot)[1]


@pytest.mark.parametrize("agent", ["dqn", "ppo"])
@pytest.mark.parametrize(("mixed", "width"), [(False, 1), (True, 10)])
def test_a_large_space_takes_one_number(agent, mixed, width):
    result = train(*chosen("Catalogue", items=10_000, mixed=mixed), *AGENTS[agent])
    assert stored_transitions(result)["next_observation"].shape[1] == width


def test_a_plug_ins_buffer_keeps_its_arguments_and_its_rows():
    result = train(*chosen("Catalogue"), f"+replay._target_={__name__}.AsReleased")
    assert stored_transitions(result)["observation"].shape[1] == 200
