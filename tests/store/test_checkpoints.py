import signal
import zipfile

import numpy as np
import pytest

from rlpipe import ConfigError
from rlpipe.core.files import write_archive
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.replay.uniform import UniformReplay
from rlpipe.store.checkpoints import CHECKPOINT_VERSION, Checkpoints
from rlpipe.store.run_folder import RunFolder
from support.envs import Walk
from support.training import AGENTS, Recorder, env, last_checkpoint, outcome, signal_at, train

SCALED = ("env.normalize_observations=true", "env.normalize_rewards=true")


def names(folder, pattern):
    return sorted(path.stem for path in folder.glob(pattern))


def crash_at(step):
    def react(hook, event):
        if hook == "on_step" and event.total_steps == step:
            raise RuntimeError("crash")

    return Recorder(react)


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.slow
def test_interruptions_and_a_crash_change_nothing(backend, agent):
    options = (*AGENTS[agent], *SCALED, f"backend={backend}", "replay.capacity=16")
    options += ("checkpoint.every=9", "tracking.step_interval=7")
    straight = train(*options)
    for step in sorted({3, 17, 18, straight.episode_steps[0], 31}):
        stopped = train(*options, "run.dir=run", callbacks=[signal_at(step)])
        assert (stopped.exit_code, stopped.total_transitions) == (75, step)
    with pytest.raises(RuntimeError, match="crash"):
        train(*options, "run.dir=run", callbacks=[crash_at(44)])
    heard = Recorder()
    assert outcome(train(*options, "run.dir=run", callbacks=[heard])) == outcome(straight)
    assert heard.events("on_training_start")[0].total_steps == 36


@pytest.mark.parametrize(("stream", "every"), [("eval", 20), ("eval", 99), ("gate", 25)])
def test_an_interrupted_evaluation_or_gate_goes_on_where_it_was(
    backend, stream, every, monkeypatch
):
    options = (f"backend={backend}", f"eval.every={every}", "eval.deterministic=false")
    options += ("checkpoint.every=50",)
    seeds, resets, reset = EpisodeSeeds(0, stream), [], Walk.reset

    def signalling(self, *, seed, options):
        resets.append(seed)
        if interrupt and seed == seeds[1] and resets.count(seed) == 1:
            signal.raise_signal(signal.SIGTERM)
        return reset(self, seed=seed)

    monkeypatch.setattr(Walk, "reset", signalling)
    interrupt = False
    straight, first_episodes = train(*options), resets.count(seeds[0])
    interrupt, resets = True, []
    assert train(*options, "run.dir=run").exit_code == 75
    resumed = train(*options, "run.dir=run")
    assert outcome(resumed) == outcome(straight)
    assert resets.count(seeds[0]) == first_episodes
    assert names(resumed.run_dir, "checkpoints/*") == names(straight.run_dir, "checkpoints/*")


@pytest.mark.parametrize(("agent", "unit"), [("dqn", "episodes"), ("sac", "steps")])
def test_an_extended_run_equals_one_longer_run(backend, agent, unit):
    options = (*AGENTS[agent], *SCALED, f"backend={backend}", "train.steps=999")
    short, long = (f"train.{unit}={n}" for n in {"steps": (33, 60), "episodes": (3, 7)}[unit])
    train(*options, short, "run.dir=run")
    assert outcome(train(*options, long, "run.dir=run")) == outcome(train(*options, long))


def test_an_environment_that_does_not_repeat_makes_the_run_inexact_for_good(caplog):
    options = (*env("Walk", repeatable=False), "run.dir=run")
    assert train(*options, callbacks=[signal_at(25)]).exact
    resumed = train(*options)
    assert (resumed.exit_code, resumed.total_transitions, resumed.exact) == (0, 60, False)
    assert last_checkpoint(resumed)["collector"]["exact"] is False
    assert "inexactly resumed" in caplog.text


def test_the_latest_two_are_kept_with_their_segments_and_no_pickles():
    folder = train("checkpoint.every=10", "replay.capacity=15").run_dir
    assert names(folder, "checkpoints/step-*") == ["step-000000050", "step-000000060"]
    assert names(folder, "replay/*") == [f"{n:09d}-{n + 10:09d}" for n in (30, 40, 50)]
    for path in folder.rglob("*.npz"):
        with zipfile.ZipFile(path) as archive:
            for name in set(archive.namelist()) - {"state.json"}:
                assert np.load(archive.open(name), allow_pickle=False).dtype != object


@pytest.mark.parametrize(
    ("pattern", "restart"),
    [
        ("checkpoints/step-*30.npz", 20),
        ("replay/*30.npz", 20),
        ("checkpoints/step-*", 0),
        ("metrics.jsonl", 0),
    ],
)
def test_damage_costs_only_time(pattern, restart, caplog):
    options, heard = ("checkpoint.every=20", "replay.capacity=16"), Recorder()
    for path in train(*options, "run.dir=run", callbacks=[signal_at(30)]).run_dir.glob(pattern):
        path.write_bytes(path.read_bytes()[:100])
    assert outcome(train(*options, "run.dir=run", callbacks=[heard])) == outcome(train(*options))
    assert heard.events("on_training_start")[0].total_steps == restart
    assert "Going back" in caplog.text


def test_a_newer_checkpoint_is_refused_and_left_alone():
    folder = train("run.dir=run", callbacks=[signal_at(30)]).run_dir
    write_archive(folder / "checkpoints/step-000000030.npz", {}, CHECKPOINT_VERSION + 1)
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    with pytest.raises(ConfigError, match="Upgrade rlpipe"):
        train("run.dir=run")
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before


def test_segments_rebuild_the_ring_however_it_wrapped():
    def fresh():
        replay = UniformReplay(5, 1, (), np.int64, np.random.default_rng(0))
        checkpoints = Checkpoints(RunFolder("run"), replay)
        checkpoints.parts = {"replay": replay}
        checkpoints.restore()
        return replay, checkpoints

    for step in (0, 2, 2, 5, 6, 9, 22, 23, 28):
        replay, checkpoints = fresh()
        for n in range(replay.added, step):
            replay.add_batch(([[0]], [n], [0], [[0]], [0]))
        checkpoints.save(step)
        held = range(max(step - 5, 0), step)
        assert fresh()[0].rows(held.start, step)["action"].tolist() == list(held)


def test_the_newest_is_kept_when_steps_get_a_tenth_digit():
    folder = RunFolder("run")
    folder.checkpoints.mkdir(parents=True)
    saving, loading = Checkpoints(folder, None), Checkpoints(folder, None)
    saving.parts["replay"], loading.parts["replay"] = (
        UniformReplay(1, 1, (), int, np.random.default_rng(0)) for _ in range(2)
    )
    for step in (999_999_998, 999_999_999, 1_000_000_000, 1_000_000_001):
        saving.parts["replay"].added = step
        saving.save(step)
        assert loading.restore()
        assert loading.parts["replay"].added == step
    assert names(folder.checkpoints, "*") == ["step-1000000000", "step-1000000001"]
