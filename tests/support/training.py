"""Tiny runs in this process."""

import signal

import rlpipe
from rlpipe.config.trainer_keys import lacked_by
from rlpipe.core.events import HOOKS
from rlpipe.core.files import read_archive
from rlpipe.core.trees import is_under
from rlpipe.store.checkpoints import CHECKPOINT_VERSION
from rlpipe.store.journal import read_records

TINY = (
    "env.id=support.envs:Walk-v0",
    "agent.hidden=[8]",
    "train.steps=60",
    "train.warmup_steps=10",
    "train.batch_size=8",
    "train.log_frequency=0",
    "eval.every=20",
    "eval.episodes=2",
    "gate.episodes=4",
    "tracking.enabled=false",
)
AGENTS = {
    "dqn": ("agent.target_sync_interval=7", "exploration.decay=40"),
    "sac": ("agent=sac", "+env.kwargs.continuous=true"),
}
EVERY_AGENT = {
    **AGENTS,
    "rainbow": ("agent=rainbow", "agent.v_max=12"),
    "tqc": ("agent=tqc", "+env.kwargs.continuous=true"),
    "td3": ("agent=td3", "+env.kwargs.continuous=true"),
    "ddpg": ("agent=ddpg", "+env.kwargs.continuous=true"),
    "ppo": ("agent=ppo", "agent.rollout_steps=12", "agent.epochs=2"),
    **{
        name: (f"agent={name}", "agent.num_workers=1", "train.batch_size=64", *AGENTS["dqn"])
        for name in ("async_q", "async_sarsa", "async_n_step_q")
    },
}


def tiny(*overrides):
    """The overrides of a 60-step run, where a later one replaces an earlier with its key."""
    trainer = next((line[8:] for line in overrides if line.startswith("trainer=")), "builtin")
    base = [line for line in TINY if not is_under(line.partition("=")[0], *lacked_by(trainer))]
    return list({line.partition("=")[0]: line for line in (*base, *overrides)}.values())


def train(*overrides, callbacks=()):
    return rlpipe.train(tiny(*overrides), callbacks)


def env(name, **kwargs):
    """The overrides that choose one of `support.envs`."""
    given = (f"+env.kwargs.{key}={value}" for key, value in kwargs.items())
    return (f"env.id=support.envs:{name}-v0", *given)


class Recorder(rlpipe.Callback):
    """Keeps `(hook, event)` pairs, and answers each with `react(hook, event)`."""

    def __init__(self, react=lambda hook, event: None):
        self.heard = []
        for hook in HOOKS:
            setattr(self, hook, lambda event, hook=hook: self._hear(hook, event, react))

    def _hear(self, hook, event, react):
        self.heard.append((hook, event))
        return react(hook, event)

    def events(self, hook):
        return [event for heard, event in self.heard if heard == hook]


def signal_at(step):
    """A callback that interrupts its run as a scheduler would."""

    def react(hook, event):
        if hook == "on_step" and event.total_steps == step:
            signal.raise_signal(signal.SIGUSR1)

    return Recorder(react)


def outcome(result):
    """All that two runs of one config must agree on: the result and the metrics, without times."""
    fields = result.to_json()
    del fields["summary"]["totalTime"]
    records, _ = read_records(result.run_dir / "metrics.jsonl")
    return fields, [(record["step"], record["metrics"]) for record in records]


def last_checkpoint(result):
    """Its parts, with the trainer's own beside the pipeline's."""
    path = max(result.run_dir.glob("checkpoints/step-*.npz"))
    parts = read_archive(path, CHECKPOINT_VERSION)["parts"]
    return parts | parts["trainer"]


def stored_transitions(result):
    """Those of a run that saved once."""
    (segment,) = result.run_dir.glob("replay/*.npz")
    return read_archive(segment, 1)["rows"]
