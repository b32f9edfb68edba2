"""What users of rlpipe 0.1.0 may rely on. A release may add to any of it, and never take away.

The names are written out here, since a list read from the code would follow the code.
"""

import inspect
import json
import math
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import rlpipe
from rlpipe import plugins
from support.commands import HEADER, call, experiment, mishap, result_in, shown
from support.sweeps import report, sweep_file
from support.tracking import new_store
from support.training import env, tiny, train

CONFIGS = Path(__file__).parent / "fixtures" / "released-0.1.0"
EXAMPLE = Path(__file__).parents[1] / "examples" / "munchausen" / "munchausen"
BOX = "+env.kwargs.continuous=true"


def assert_has(found, names):
    assert not set(names.split()) - set(found)


def assert_attributes(thing, names):
    assert not [name for name in names.split() if not hasattr(thing, name)]


def snake_case(names):
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", names)


def flat(tree, prefix=""):
    """By dotted key. An empty map is a value."""
    found = {}
    for key, value in tree.items():
        is_section = isinstance(value, dict) and value
        found |= flat(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
    return found


# The Python API

EVENTS = {
    "TrainingStartEvent": "run_dir total_steps episodes_completed seed backend",
    "StepEvent": "episode step total_steps reward loss did_train exploration",
    "EpisodeEvent": (
        "episode total_steps total_reward steps average_loss terminated average_reward_recent "
        "elapsed"
    ),
    "EvaluationEvent": "total_steps mean_return best_return returns cut_off",
    "CheckpointEvent": "total_steps path",
    "TrainingEndEvent": "result",
}


def test_the_public_names():
    own = f"STOP Callback ConfigError TrainResult load_policy train {' '.join(EVENTS)}"
    parts = "Actor Batch Blueprint DQNLearner Exploration Learner Replay"
    for module, names in ((rlpipe, own), (plugins, parts)):
        assert_has(module.__all__, names)
        assert_attributes(module, names)


def assert_takes(function, released):
    """Each parameter of `released` keeps its name, place, kind and default."""

    def described(parameters):
        return [(each.name, each.kind, each.default) for each in parameters]

    old = inspect.signature(released).parameters
    now = inspect.signature(function).parameters
    assert described(each for each in now.values() if each.name in old) == described(old.values())
    by_place = [name for name, each in old.items() if each.kind is not each.KEYWORD_ONLY]
    assert list(now)[: len(by_place)] == by_place
    inspect.signature(function).bind(*[None for x in old.values() if x.default is x.empty])


def test_the_signatures():
    assert_takes(rlpipe.train, lambda overrides=(), callbacks=(), *, config_dir=None: None)
    assert_takes(rlpipe.load_policy, lambda run, *, backend=None, trust_code=False: None)
    policy = rlpipe.load_policy(train().run_dir)
    assert_takes(policy.act, lambda observation, deterministic=True: None)
    assert_takes(policy.seed, lambda seed: None)


def test_a_policy_acts_on_one_observation_and_repeats_its_draws(backend):
    policy = rlpipe.load_policy(train("agent=sac", BOX).run_dir, backend=backend)

    def draws(seed):
        policy.seed(seed)
        return [policy.act([0.1, 0], deterministic=False).tolist() for _ in range(3)]

    best = policy.act([0.1, 0])
    assert (best.shape, best.dtype) == ((1,), np.float32)
    assert draws(0) == draws(0) != draws(1)
    assert policy.act([0.1, 0]) == best


def test_each_hook_hears_its_event_with_the_fields_in_order():
    heard, listener = {}, rlpipe.Callback()
    for name in EVENTS:
        hook = "on" + snake_case(name.removesuffix("Event"))
        assert hasattr(listener, hook)
        setattr(listener, hook, lambda event, name=name: heard.update({name: event}))
    train(callbacks=[listener])
    for name, text in EVENTS.items():
        event, fields = heard[name], text.split()
        assert isinstance(event, getattr(rlpipe, name))
        assert list(inspect.signature(type(event)).parameters)[: len(fields)] == fields
        assert_attributes(event, text)
        with pytest.raises(AttributeError):
            setattr(event, fields[0], None)


def test_a_callback_can_stop_training():
    class Impatient(rlpipe.Callback):
        def on_step(self, event):
            return rlpipe.STOP if event.total_steps == 15 else None

    result = train(callbacks=[Impatient()])
    assert (result.total_transitions, result.stop_reason) == (15, "callback")
    assert result.gate.verdict == "none"


# Results

RESULT = """formatVersion runId seed backend backendReason status stopReason gate summary
    weightsSha256 policySha256 policyStep exact synced episodeRewards episodeSteps episodesCompleted
    totalTransitions avgRewardLast10 finalExplorationRate cognitiveCyclesRun weightsLoaded
    weightsPersisted"""
SUMMARY = """totalEpisodes totalSteps totalUpdates averageReward bestReward finalAverageReward
    averageLoss totalTime earlyStopTriggered"""
GATE = "verdict mean lower upper episodes cutOff minReturn confidence baseline"
BASELINE = "name margin found verdict mean difference lower upper"
PUBLISHED = "modelName alias version policySha256"
EXTENSION_FIELDS = {
    "curriculum": "curriculumStageReached curriculumAdjustments curriculumBacktracks",
    "contrastive": "contrastiveLosses finalContrastiveTemperature collapseEpisodes",
    "imagination": "dynamicsLosses imaginationTransitions finalImaginationSteps",
    "deliberation": "deliberativeDecisions reactiveDecisions",
    "sorts": "sortsDiscovered sortAwareTrainingSteps",
    "meta_controller": "cognitiveCyclesRun modeDistribution",
    "plasticity": "plasticityPhaseTransitions",
    "expert_gate": "expertAvgWeights expertFinalWeights expertAvgEntropy expertCollapseRecoveries",
    "self_play": """selfPlayAgentFitnesses selfPlayBestFitness selfPlayMeanFitnessPerRound
        trajectoriesExchanged peerDemonstrationsConsumed""",
}


def assert_fields(stored, live, names):
    """In `result.json`, and in snake_case in Python."""
    assert_has(stored, names)
    assert_attributes(live, snake_case(names))


def test_the_fields_of_a_result():
    result = train(f"gate.baseline={train().run_dir}", "weights.persist=mine", "run.dir=run")
    stored = result_in("run")
    assert isinstance(result, rlpipe.TrainResult)
    assert (result.run_dir, result.exit_code) == (Path("run").resolve(), 0)
    assert (result.error, result.published) == (None, None)
    assert_fields(stored, result, RESULT)
    assert_fields(stored["summary"], result.summary, SUMMARY)
    assert_fields(stored["gate"], result.gate, GATE)
    assert_fields(stored["gate"]["baseline"], result.gate.baseline, BASELINE)
    assert_has(json.loads(call("eval", "run", "--trust-code").out), GATE)
    assert train("gate.episodes=0").gate is None


@pytest.mark.slow
def test_the_fields_of_a_published_result():
    new_store()
    result = train("tracking.enabled=true", "publish.model_name=mine", "run.dir=run")
    assert_fields(result_in("run")["published"], result.published, PUBLISHED)
    assert call("sync", "run", "tracking.uri=sqlite:///mlflow.db").code == 0


def test_the_fields_of_a_conversation():
    dialogues = CONFIGS.parent / "format-1" / "dialogues"
    shutil.copytree(dialogues, "dialogues")
    kwargs = [f"+env.kwargs.{pair}" for pair in ("transcripts=dialogues", "folds=2", "fold=1")]
    result = train("env.id=rlpipe/Conversation-v0", *kwargs, "run.dir=run")
    assert_fields(result_in("run"), result, "conversationDecisions transcripts")
    assert_has(result_in("run")["transcripts"], "source dialogues turns sha256")


def test_the_fields_of_a_comparison():
    assert call("train", "-m", *tiny("seed=0,1", "agent.n_step=1,2", "run.dir=runs")).code == 0
    found = json.loads(call("compare", "runs", "--by", "agent.n_step", "--json").out)
    assert_has(found, "formatVersion groups pairs environments notes")
    assert_has(found["groups"][0], "name runs iqm lower upper diverged leftOut")
    assert_has(found["pairs"][0], "a b probabilityOfImprovement pValue verdict tooFewSeeds")


# Plug-ins. The classes here are found by `_target_` under the name `released`.


@pytest.fixture
def own(request, monkeypatch):
    """Overrides that name a part of this file, whatever pytest has imported it as."""
    monkeypatch.setitem(sys.modules, "released", request.module)
    SEEN.clear()
    return lambda section, part: f"+{section}._target_=released.{part.__name__}"


SEEN = []  # what the parts below were given


class Watched(plugins.DQNLearner):
    def __init__(self, blueprint, rng, label=None):
        super().__init__(blueprint, rng)
        self.label, self.updates = label, 0

    def update(self, batch, importance=None):
        loss = super().update(batch, importance)
        self.updates += 1
        SEEN.append((self.label, loss, importance))
        return loss

    def gauges(self):
        return {"answer": 42.0}

    def state_dict(self):
        return {**super().state_dict(), "updates": self.updates}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.updates = state["updates"]
        SEEN.append(self.updates)


class Squashed(plugins.Actor):
    def act(self, observation, rng):
        action = self.output(observation).tanh().numpy()
        return action if rng is None else np.clip(action + rng.normal(0, 0.1, action.shape), -1, 1)

    def best(self, output):
        return output.tanh()


class Greedy(plugins.Learner):
    """An actor that climbs a critic, from all that docs/plugins.md offers."""

    def __init__(self, blueprint, rng):
        super().__init__(blueprint, rng)
        weights = blueprint.mlp(blueprint.features, blueprint.actions, rng)
        self.actor = Squashed(weights, blueprint.head, blueprint.device, blueprint.encoder)
        self.policy = self.add_network("actor", self.actor.network, has_target=False)
        critic = self.mlp(blueprint.features + blueprint.actions, 1)
        self.critic = self.add_network("critic", critic, has_target=True)

    def update(self, batch, importance):
        observation, action, reward, next_observation, discount = self.tensors(batch)

        def value(critic, seen, done=None):
            done = self.policy.online(seen).tanh() if done is None else done
            return critic(torch.cat([seen, done], dim=1))[:, 0]

        with torch.no_grad():
            target = reward + discount * value(self.critic.target, next_observation)
        self.last_errors = value(self.critic.online, observation, action) - target
        loss = self.mean(self.last_errors**2, importance)
        self.critic.minimize(loss)
        self.policy.minimize(-value(self.critic.online, observation).mean())
        return loss.item()


class Asking(plugins.Exploration):
    def __init__(self, actions, values):
        super().__init__(actions)
        self.values = values

    def choose(self, actor, observation, rate, rng):
        asked = {"observation": observation.copy(), "rate": rate, "self": id(self)}
        asked |= {"best": actor.act(observation, None), "random": self.actions.random(rng)}
        if self.values:
            asked["values"] = np.array(actor.values(observation, rng))
        SEEN.append(asked)
        return actor.act(observation, rng)

    def end_episode(self):
        SEEN.append("end")


class Latest(plugins.Replay):
    """Doubles each reward, and samples the newest transitions with weights."""

    def __init__(self, *layout, weight):
        super().__init__(*layout)
        self.weight, self.rewards = weight, {}

    def add(self, observation, action, reward, next_observation, discount):
        assert (np.shape(observation), np.shape(action), np.shape(reward)) == ((2,), (), ())
        self.rewards[self.added % self.capacity] = 2 * reward
        super().add(observation, action, 2 * reward, next_observation, discount)

    def sample(self, size):
        slots = (self.added - 1 - np.arange(size)) % self.capacity
        batch = self.at(slots)
        assert isinstance(batch, plugins.Batch)
        assert batch.reward == pytest.approx([self.rewards[slot] for slot in slots])
        self.importance = np.full(size, self.weight, np.float32)
        return batch

    def prioritize(self, errors):
        SEEN.append((self.added, errors.shape))


def blueprint_by_hand():
    """As a user's unit test would make one: by place up to `rho`, and then by name."""
    return plugins.Blueprint(
        *(3, 2, (4,), 5, 0.01, math.inf, "norm", 1.0),
        **{"device": "cpu", "shared": False, "encoder": None, "double": True, "noisy": False},
        **{"twin": False, "policy_delay": 1, "target_noise": 0.0, "target_noise_clip": 0.0},
        **{"clip_range": 0.2, "entropy_weight": 0.0},
    )


def batch_by_hand(action):
    seen = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)
    reward, discount = np.ones(5, np.float32), np.zeros(5, np.float32)
    batch = plugins.Batch(seen[0], action, reward, seen[1], discount)
    assert_attributes(batch, "observation action reward next_observation discount")
    return batch


def test_a_blueprint_is_made_from_its_released_fields():
    required = {"features": 3, "actions": 2, "hidden": (4,), "batch_size": 5, "step_size": 0.01}
    required |= {"gradient_limit": math.inf, "gradient_clip": "norm", "rho": 1.0}
    plain = plugins.Blueprint(**required)
    for blueprint in (plain, plugins.Blueprint(**required, head=plain.head), blueprint_by_hand()):
        assert {name: getattr(blueprint, name) for name in required} == required
        assert (blueprint.device, blueprint.encoder, blueprint.head.atoms) == ("cpu", None, 1)
    assert (plain.double, blueprint_by_hand().double) == (False, True)


@pytest.mark.parametrize(
    ("kind", "action"), [(Watched, np.int64([0, 1, 0, 1, 1])), (Greedy, np.zeros((5, 2), "f4"))]
)
def test_a_learner_learns_from_a_blueprint_made_by_hand(kind, action):
    learner, batch = kind(blueprint_by_hand(), np.random.default_rng(0)), batch_by_hand(action)
    losses = [learner.update(batch, None) for _ in range(30)]
    assert type(losses[0]) is float
    assert losses[-1] < losses[0] / 2
    assert learner.last_errors.shape == (5,)
    assert np.shape(learner.actor.act(batch.observation[0], None)) == action.shape[1:]

    twin = kind(blueprint_by_hand(), np.random.default_rng(1))
    twin.load_state_dict(learner.state_dict())
    assert twin.update(batch, None) == learner.update(batch, None)


def test_the_q_of_a_dqn_learner_is_by_sample_action_and_atom():
    learner = plugins.DQNLearner(blueprint_by_hand(), np.random.default_rng(0))
    seen = learner.tensors(batch_by_hand(np.zeros(5, np.int64)))[0]
    outputs = learner.q.online(seen), learner.q.online(seen, learner.rng), learner.q.target(seen)
    assert [output.shape for output in outputs] == [(5, 2, 1)] * 3


@pytest.mark.parametrize("agent", ["dqn", "rainbow"])
def test_a_dqn_learner_that_only_calls_its_base_learns_as_dqn_does(own, agent):
    common = (f"agent={agent}", "backend=torch", "tracking.step_interval=20")
    result = train(*common, own("agent", Watched), "+agent.label=mine")
    assert result.weights_sha256 == train(*common).weights_sha256
    assert len(SEEN) == result.summary.total_updates == 50
    kinds = {(label, type(loss), np.shape(importance)) for label, loss, importance in SEEN}
    assert kinds == {("mine", float, (8,) if agent == "rainbow" else ())}
    lines = (result.run_dir / "metrics.jsonl").read_text().splitlines()
    assert 42 in [json.loads(line).get("metrics", {}).get("step/answer") for line in lines]


def test_a_learner_gets_its_own_state_back(own):
    train(own("agent", Watched), "run.dir=run")
    SEEN.clear()
    assert call("resume", "run", "train.steps=61", "--trust-code").code == 0
    assert SEEN[0] == 50


def test_a_learner_with_its_own_actor_takes_the_place_of_sac(own):
    import onnxruntime

    parts = ("agent=sac", BOX, "replay=prioritized", own("agent", Greedy))
    whole = train(*parts)
    train(*parts, "train.steps=33", "run.dir=run")
    assert train(*parts, "run.dir=run").weights_sha256 == whole.weights_sha256

    policy, seen = rlpipe.load_policy("run", trust_code=True), np.float32([[0.5, 1], [-0.5, 0]])
    assert call("export", "run", "--out", "own.onnx", "--trust-code").code == 0
    (actions,) = onnxruntime.InferenceSession("own.onnx").run(None, {"observation": seen})
    assert actions == pytest.approx(np.array([policy.act(one) for one in seen]), abs=1e-4)


@pytest.mark.parametrize("envs", [1, 3])
@pytest.mark.parametrize("agent", ["dqn", "sac", "td3"])
def test_an_exploration_asks_the_actor_about_one_observation(own, agent, envs, backend):
    has_values = agent == "dqn"
    result = train(
        *(f"agent={agent}", *[BOX] * (not has_values), f"env.num_envs={envs}"),
        *(f"backend={backend}", own("exploration", Asking), f"+exploration.values={has_values}"),
        *("exploration.schedule=constant", "exploration.start=0.25"),
    )
    asked = [each for each in SEEN if each != "end"]
    assert (result.backend, SEEN.count("end")) == (backend, result.episodes_completed)
    assert len({each["self"] for each in asked}) == envs
    for each in asked:
        assert (each["observation"].shape, each["rate"]) == ((2,), 0.25)
        assert np.shape(each["best"]) == np.shape(each["random"]) == (() if has_values else (1,))
        if has_values:
            assert (each["values"].shape, each["values"].argmax()) == ((2,), each["best"])

    SEEN.clear()
    rlpipe.load_policy(result.run_dir, trust_code=True).act([0, 0], deterministic=False)
    assert len(SEEN) == 1


@pytest.mark.parametrize("envs", [1, 3])
def test_a_replay_buffer_sees_each_transition_and_weights_its_batches(own, envs):
    parts = (own("replay", Latest), "replay.capacity=25", f"env.num_envs={envs}")
    result = train(*parts, "+replay.weight=1")
    assert (len(SEEN), SEEN[-1]) == (result.summary.total_updates, (60, (8,)))
    assert result.summary.average_loss > 0
    assert train(*parts, "+replay.weight=0").summary.average_loss == 0


def narrow(shape, width):
    SEEN.append(tuple(shape))
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(math.prod(shape), width))


def test_a_network_is_made_from_the_shape_of_a_box(own):
    result = train(*env("Spaces"), "agent.network={_target_:released.narrow,width:3}")
    assert (result.exit_code, set(SEEN)) == (0, {(2, 3)})


def test_a_key_under_agent_reaches_the_example(monkeypatch):
    shutil.copytree(EXAMPLE, "site/munchausen")  # without its search path plug-in
    monkeypatch.syspath_prepend("site")
    agent = ("+agent._target_=munchausen.agent.Munchausen", "+agent.weight=0.9")
    cold, hot = (train(*agent, f"+agent.temperature={value}") for value in (0.03, 1))
    assert cold.weights_sha256 != hot.weights_sha256

    # As in docs/plugins.md, where an experiment file has the key already.
    content = "agent: {_target_: munchausen.agent.Munchausen, temperature: 0.03, weight: 0.9}"
    arguments = (*experiment(HEADER + content), *tiny("agent.temperature=1", "run.dir=run"))
    assert call("train", *arguments).code == 0
    assert result_in("run")["weightsSha256"] == hot.weights_sha256


# Config keys. Each case has the choices that its keys apply to, and a value for each key.


def under(section, **values):
    return {f"{section}.{key}": value for key, value in values.items()}


def extension(name, **values):
    return (f"+extensions=[{name}]",), under(f"extensions.{name}", enabled=True, **values)


NEGATED = [{"_target_": "support.envs.Negated"}]
KEYS = {
    "general": (
        (),
        {"seed": 3, "device": "cpu", "backend": "torch", "threads": 2}
        | {"+run.tags.team": "a", "+env.kwargs.offset": 0.5, "+eval.env.kwargs.offset": 0.25}
        | {"+callbacks.mine._target_": "rlpipe.Callback"}
        | under("run", dir="run", name="mine")
        | under("env", id="support.envs:Walk-v0", wrappers=NEGATED, step_limit=9)
        | under("env", normalize_observations=True, normalize_rewards=True, reward_clip=[-2, 2])
        | under("train", steps=50, episodes=40, max_seconds=500, warmup_steps=12, batch_size=4)
        | under("train", frequency=2, gradient_steps=2, log_frequency=5)
        | under("eval", every=2, unit="episode", episodes=3, deterministic=False)
        | under("eval.env", wrappers=NEGATED, step_limit=7)
        | under("early_stop", reward_threshold=99, confirmations=3, patience=50)
        | under("early_stop", min_improvement=0.5, monitor="train")
        | under("gate", min_return=-99, episodes=3, confidence=0.9)
        | under("checkpoint", every=3, unit="episode", keep_best=1)
        | under("weights", persist="mine", dir="kept"),
    ),
    "subprocess": ((), under("env", num_envs=2, subprocess=True, worker_timeout=99)),
    "dqn": (
        ("agent=dqn", "replay=uniform", "exploration=epsilon_greedy"),
        under("agent", step_size=0.01, discount=0.9, hidden=[3, 3], network="mlp")
        | under("agent", gradient_limit=1, gradient_clip="value", target_sync_interval=5, rho=0.5)
        | under("agent", n_step=2, double=True, dueling=True, noisy=True, categorical=True)
        | under("agent", atom_size=5, v_min=-1, v_max=9)
        | under("replay", capacity=30)
        | under("exploration", schedule="cosine", start=0.9, end=0.1)
        | under("exploration", decay=4, unit="episode"),
    ),
    "images": (env("Sides"), under("agent", network="cnn", convolutions=[[2, 3, 2]])),
    "rainbow": (
        ("agent=rainbow", "exploration=boltzmann"),
        under("agent", double=False, dueling=False, noisy=False, atom_size=5, v_min=-1, v_max=9)
        | under("replay", alpha=0.5, beta_start=0.5, beta_end=0.9, beta_steps=9)
        | under("replay", priority_epsilon=0.01)
        | under("exploration", schedule="exponential", start=2),
    ),
    "sac": (
        ("agent=sac", BOX, "replay=prioritized", "exploration=none"),
        under("agent", n_step=2, target_sync_interval=2, rho=0.1) | under("replay", alpha=0.5),
    ),
    "td3": (
        ("agent=td3", BOX, "exploration=gaussian"),
        under("agent", policy_delay=3, target_noise=0.1, target_noise_clip=0.2, n_step=2, rho=0.1)
        | under("exploration", schedule="linear", start=0.5),
    ),
    "ddpg": (
        ("agent=ddpg", BOX, "exploration=ornstein_uhlenbeck"),
        under("agent", n_step=2, target_sync_interval=2, rho=0.1) | under("exploration", theta=0.3),
    ),
    "ppo": (
        ("agent=ppo",),
        under("agent", rollout_steps=12, epochs=2, clip_range=0.1, gae_lambda=0.9)
        | under("agent", entropy_weight=0.01, step_size=0.01, discount=0.9, gradient_limit=1)
        | under("train", batch_size=4, warmup_steps=0)
        | under("env", num_envs=2),
    ),
    **{
        name: (
            (f"agent={name}", "train.batch_size=64"),  # the default, since they have no batches
            under("agent", num_workers=1, update_interval=3, dueling=True)
            | under("agent", target_sync_interval=5, rho=0.5),
        )
        for name in ("async_q", "async_sarsa", "async_n_step_q")
    },
    "curriculum": extension(
        "curriculum", stages=[{"offset": 1}, {"offset": 0}], promote_at=[1], window=2, collapse=0.1
    ),
    "curiosity": extension("curiosity", weight=0.1, step_size=0.01),
    "contrastive": extension("contrastive", weight=0.2, frequency=2, min_rank=1),
    "imagination": extension(
        "imagination",
        **{"max_steps": 2, "tolerance": 0.1, "updates_each": 2, "ensemble": 1, "hidden": [4]},
        **{"step_size": 0.01, "frequency": 4},
    ),
    "deliberation": extension("deliberation", threshold=0.5, depth=1),
    "sorts": extension("sorts", radius=0.5, max_sorts=4, share=0.25),
    "meta_controller": extension(
        "meta_controller",
        **{"cycle_steps": 20, "episodes": 1, "window": 4, "optimism": 1, "random_actions": 0.5},
        consolidation=2,
    ),
    "plasticity": extension(
        "plasticity",
        phases=[
            {"name": "a", "value": 2, "encoder": 2, "model": 1, "steps": 20, "patience": 2},
            {"name": "b", "value": 1, "encoder": 0, "model": 1, "steps": None, "patience": None},
        ],
        window=2,
    ),
    "expert_gate": extension("expert_gate", every=10, temperature=2, min_entropy=0.25),
    "self_play": extension(
        "self_play",
        **{"population": 2, "round_steps": 15, "episodes": 1, "topology": "top_k", "top_k": 2},
        **{"trajectories": 1, "demonstration_rate": 0.5},
    ),
}
# Training with these needs MLflow or a renderer.
ONLY_COMPOSED = (
    under("tracking", enabled=True, uri="sqlite:///other.db", experiment="mine", step_interval=7)
    | under("publish", model_name="mine", alias="best")
    | under("gate", baseline="models:/mine@best", margin=2)
    | under("eval", video=True)
)


def as_overrides(values):
    """JSON without its quotes is Hydra's syntax."""
    texts = {key: json.dumps(value, separators=(",", ":")) for key, value in values.items()}
    return [f"{key}={text}".replace('"', "") for key, text in texts.items()]


def assert_holds(config, values):
    found = flat(config)
    assert {key: found.get(key.lstrip("+")) for key in values} == values


@pytest.mark.parametrize("case", KEYS)
def test_each_key_is_taken_where_it_applies(case):
    choices, values = KEYS[case]
    result = train(*choices, *as_overrides(values))
    assert result.exit_code == 0
    assert_holds(yaml.safe_load((result.run_dir / "config.yaml").read_text()), values)
    assert_fields(result_in(result.run_dir), result, EXTENSION_FIELDS.get(case, ""))


def test_the_other_keys_are_composed():
    assert_holds(shown(*as_overrides(ONLY_COMPOSED)), ONLY_COMPOSED)


def test_a_key_may_be_in_camel_case():
    assert shown("agent.stepSize=0.5")["agent"]["step_size"] == 0.5


def released_config(agent):
    return flat(yaml.safe_load((CONFIGS / f"{agent}.yaml").read_text()))


def test_no_released_key_is_left_out_above():
    cases = [ONLY_COMPOSED, *(values for _, values in KEYS.values())]
    tried = [f"{key.lstrip('+')}." for values in cases for key in values]
    left = [k for k in released_config("dqn") if not any(t.startswith(f"{k}.") for t in tried)]
    assert left == ["agent.name", "replay.name", "exploration.name"]  # only a file may set these


@pytest.mark.parametrize("agent", ["dqn", "sac", "ppo"])
def test_the_defaults_are_as_released(agent):
    released = released_config(agent)
    now = flat(shown(f"agent={agent}", f"env.id={released['env.id']}"))
    kept = now.keys() & released.keys()  # keys that do not apply to the agent need not be shown
    assert_has(kept, "seed agent.name agent.step_size agent.hidden train.batch_size gate.episodes")
    assert {key: now[key] for key in kept} == {key: released[key] for key in kept}


@pytest.mark.parametrize("agent", ["dqn", "sac", "ppo"])
def test_a_printed_config_is_an_experiment_file(agent):
    """It has every key, even those of other agents, and no `defaults` list."""
    printed = experiment(HEADER + (CONFIGS / f"{agent}.yaml").read_text())
    by_choice = (f"agent={agent}", f"env.id={released_config(agent)['env.id']}")
    short = [line for line in tiny("env.step_limit=10") if not line.startswith("env.id")]
    short += ["agent.rollout_steps=12"] * (agent == "ppo")
    for folder, arguments in (("printed", printed), ("chosen", by_choice)):
        code, _, err = call("train", *arguments, *short, f"run.dir={folder}")
        assert code == 0, err
    assert result_in("printed")["weightsSha256"] == result_in("chosen")["weightsSha256"]


def test_the_packaged_experiments_and_sweeps_are_listed():
    listed = call("list").out.split()
    experiments = """acrobot_dqn breakout_minatar cartpole_async_q cartpole_dqn cartpole_ppo
        cartpole_rainbow conversation_dqn gridworld_curriculum gridworld_dqn halfcheetah_sac
        lunarlander_dqn mountaincar_dqn pendulum_sac pendulum_td3"""
    assert_has(listed, " ".join(f"+exp={name}" for name in experiments.split()))
    sweeps = """acrobot_dqn acrobot_dqn_size cartpole_dqn cartpole_ppo lunarlander_dqn
        mountaincar_dqn pendulum_sac pendulum_td3 quick"""
    assert_has(listed, sweeps)


# Sweeps


@pytest.mark.slow
def test_the_keys_of_a_sweep_file_and_the_fields_of_its_report():
    experiment(HEADER + "agent: {discount: 0.9}")
    params = {
        "agent.step_size": {"low": 1e-4, "high": 1e-2, "log": True},
        "train.batch_size": {"low": 2, "high": 6, "step": 2},
        "exploration.schedule": {"choices": ["linear", "constant"]},
        "exploration.decay": {"low": 5, "high": 9, "when": {"exploration.schedule": ["linear"]}},
    }
    file = sweep_file(
        ["+exp=mine"],
        **{"params": params, "trials": 2, "seeds": 1, "rungs": 2, "seed": 1, "workers": 1},
        **{"objective": "area", "sampler": "random", "pruner": "none"},
        **{"confirm": {"top": 2, "seeds": 2}, "dir": "study", "config_dir": "conf"},
        **{"storage": "sqlite:///study.db", "cluster": None},
    )
    code, _, err = call("sweep", file)
    assert code == 0, err
    found, scored = report(), "params confirmedScore lower upper seeds scores"
    assert_has(found, "formatVersion status objective best baseline candidates trials")
    assert_has(found["trials"][0], "number state params value seeds rungs")
    assert_has(found["best"], f"number tuningScore clearlyBetter atEdge {scored}")
    assert_has(found["baseline"], scored)
    assert_has(found["candidates"][0], "number score seeds")
    assert (len(found["trials"]), found["trials"][0]["seeds"]) == (2, [4000])
    assert Path("study.db").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "choices",
    [
        {"objective": "return", "sampler": "tpe", "pruner": "median"},
        {"objective": "steps_to_threshold", "pruner": "hyperband"},
    ],
)
def test_the_other_choices_of_a_sweep_file(choices):
    assert call("sweep", sweep_file(["gate.min_return=-1"], trials=1, **choices)).code == 0
    assert report()["objective"] == choices["objective"]


# The command line

FLAGS = {
    "train": "--config-dir -cd --multirun -m --cfg -c --package -p --resolve",
    "resume": "--trust-code",
    "eval": "--trust-code",
    "sweep": "--config-dir -cd",
    "compare": "--by --json --report",
    "export": "--format --out --trust-code",
    "sync": "",
    "ui": "--port",
    "list": "--config-dir -cd",
}


@pytest.mark.parametrize("verb", FLAGS)
def test_each_verb_has_its_flags(verb):
    code, out, _ = call(verb, "--help")
    assert code == 0
    assert_has(re.findall(r"(?<![\w-])--?[a-z][\w-]*", out), f"--help -h {FLAGS[verb]}")


def test_the_flags_that_print_and_stop():
    assert call("--version").out.startswith("rlpipe ")
    for part in ("job", "hydra", "all"):
        assert call("train", "--cfg", part).code == 0
    printed = call("train", "-c", "job", "-p", "agent", "--resolve").out
    assert yaml.safe_load(printed)["name"] == "dqn"


@pytest.mark.parametrize(
    ("overrides", "code", "status", "reason"),
    [
        ((), 0, "finished", "budget"),
        (("gate.min_return=-99",), 0, "finished", "budget"),
        (("early_stop.reward_threshold=-99",), 0, "finished", "reward_threshold"),
        ((*env("Steady"), "early_stop.patience=1"), 0, "finished", "patience"),
        (env("Faulty", fault="crash"), 1, "failed", "error"),
        (("gate.min_return=99",), 3, "finished", "budget"),
        (env("Faulty", fault="reward"), 4, "diverged", "non_finite"),
        (mishap("SIGUSR1", 15), 75, "interrupted", "signal"),
        (("train.max_seconds=1e-6", "train.steps=100000"), 75, "interrupted", "max_seconds"),
    ],
)
def test_the_exit_codes(overrides, code, status, reason):
    assert call("train", *tiny(*overrides, "run.dir=run")).code == code
    result = result_in("run")
    assert (result["status"], result["stopReason"]) == (status, reason)
    assert ("error" in result) == (code in (1, 4))


def test_bad_input_is_exit_2_or_a_config_error():
    for arguments in (["train", "no_such_key=1"], ["no_such_verb"], ["eval", "no_such_run"]):
        assert call(*arguments).code == 2
    with pytest.raises(rlpipe.ConfigError):
        rlpipe.train(["no_such_key=1"])
