"""`trainer=script`, against real processes and signals."""

import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml

import rlpipe
from rlpipe.store.journal import read_series
from rlpipe.trainers.script.command import arguments
from rlpipe.trainers.script.scalars import ScalarReader
from support import script, tabular, tracking
from support.commands import call, files, finish, refusal, result_in
from support.processes import running, until
from support.sweeps import report
from support.training import Recorder, tiny

ROOT = Path(__file__).parents[2]
TAXI = ("env.id=Taxi-v4", "env.step_limit=7", "gate.episodes=2")
GATED = ("trainer.policy_file=*.npz", *TAXI)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRIPT_HOME", str(tmp_path))
    shutil.copy(script.__file__, "job.py")


def keys(deeds, *more, words=""):
    command = f"trainer.command=[{sys.executable},-S,{{here}}/job.py,'{deeds}'{words}]"
    lines = "trainer=script", command, "trainer.return_tag=ret", "tracking.enabled=false"
    return list({line.split("=")[0]: line for line in (*lines, "run.dir=run", *more)}.values())


def calls():
    return [json.loads(line) for line in Path("calls").read_text().splitlines()]


def held():
    until(Path("pids").exists)
    return [psutil.Process(int(pid)) for pid in Path("pids").read_text().split()]


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_values_fill_their_placeholders_once_and_the_rest_are_appended():
    command = ["x", "{a}", "-o={out}/{seed}", '{"k": {seed}}', "{other}", "{sizes}", "--n={none}"]
    kwargs = {"a": "{seed}; $HOME", "sizes": [1, 2], "none": None}
    kwargs |= {"on": True, "net": [3, 4], "map": {"k": 1}, "off": None}
    assert arguments(command, {"out": "/o", "seed": 7}, kwargs) == [
        *("x", "{seed}; $HOME", "-o=/o/7", '{"k": 7}', "{other}", "1", "2"),
        *("--on", "True", "--net", "3", "4", "--map", '{"k": 1}'),
    ]


def test_the_reader_takes_both_kinds_of_scalar_and_waits_for_a_torn_record(tmp_path):
    from tensorboard.summary import Writer

    writer, reader = Writer("logs/new"), ScalarReader(tmp_path)
    writer.add_scalar("tensor", 1.5, 3)
    writer.close()
    script.append(script.record(1, 1) + (torn := script.record(2, 2))[:-9], "logs/a.tfevents")
    script.append(b"not an event file", "b.tfevents")
    assert [own[1:] for own in reader.read()] == [(3, {"tensor": 1.5}), (1, {"ret": 1})]
    script.append(torn[-9:], "logs/a.tfevents")
    assert [own[1:] for own in reader.read()] == [(2, {"ret": 2})]
    Path("logs").rename("moved")
    assert reader.read() == []


def test_a_file_that_is_linked_to_is_read_once(tmp_path):
    Path("logs").mkdir()
    script.append(script.record(1, 1), "logs/a.tfevents")
    Path("a.tfevents").symlink_to("logs/a.tfevents")  # as wandb does in its own folder
    reader = ScalarReader(tmp_path)
    assert [own.step for own in reader.read()] == [1]
    script.append(script.record(2, 2), "logs/a.tfevents")
    assert [own.step for own in reader.read()] == [2]


def test_it_is_tracked_with_a_training_score_and_a_repeat_runs_nothing():
    given = keys("log", "train.steps=5", "seed=4", "trainer.kwargs.x=0.3", words=",{seed},{steps}")
    code, out, err = call("train", *given)
    assert (code, err) == (0, "")
    assert "training return -0.5," in out
    assert calls() == [{"words": ["4", "5", "--x", "0.3"], "cwd": str(Path("run/out").resolve())}]
    assert len(read_series(Path("run/metrics.jsonl"), "episode/return")) == 20
    assert Path("run/output.log").read_text().startswith("given 4 5")
    result = result_in("run")
    assert (result["trainingScore"], "gate" in result) == (-0.5, False)
    (listed,) = json.loads(call("runs", "run", "--json").out)
    assert (listed["score"], listed["trainingScore"], listed["steps"]) == (None, -0.5, 20)
    assert "training return" in call("runs", "run").out
    assert "CartPole" not in out + str(files())
    assert "Nothing to train" in call("train", *given).out
    assert "cannot be extended" in refusal("resume", "run", "train.steps=9", "--trust-code")
    assert "--trust-code" in refusal("resume", "run")
    assert len(calls()) == 1


@pytest.mark.parametrize(
    ("more", "said"),
    [
        (["trainer.command=[no-such-program]"], "there is no program no-such-program"),
        (["trainer.command=[sh,job.py]"], "Write {here}/job.py"),
        (["trainer.command=[sh,{here}/jbo.py]"], "jbo.py does not exist"),
        (["trainer.command=[{here}/job.py]"], "is not executable"),
        (["trainer.command=[echo,{steps}]"], "train.steps is needed"),
        (["trainer.folder=nowhere"], "is not a folder"),
        (["trainer.kwargs.seed=1"], "is rlpipe's to fill in"),
        (["gate.min_return=0"], "gate.min_return: there is no policy"),
        (["gate.baseline=random", "publish.model_name=m"], "gate.baseline, publish.model_name:"),
        (["trainer.policy_file=a.onnx"], "env.id is needed"),
        (["trainer.policy_file=*.zip", "env.id=CartPole-v1"], "--trust-code"),
    ],
)
def test_mistakes_are_refused_before_it_starts(more, said):
    assert said in refusal("train", *keys("log", *more))


def test_what_has_no_effect_is_said():
    code, out, err = call("train", *keys("log", "seed=1", "train.steps=9", "trainer.return_tag=r"))
    assert code == 0
    assert "seed does not reach the script" in err
    assert "train.steps does not reach the script" in err
    assert "r never came. Tags seen: ret." in out


def test_a_failure_has_its_last_lines_and_no_secret(monkeypatch):
    monkeypatch.setenv("KEY", "hunter2-a")
    words = ",--api-key,hunter2-b,--token=hunter2-c,'--k=${oc.env:KEY}'"
    code, out, err = call(
        "train", *keys("fail", "trainer.kwargs.wandb_token=hunter2-d", words=words)
    )
    assert code == 1
    assert err.startswith("rlpipe: job.py exited with code 1: ValueError: the script broke\n")
    assert "  | Traceback" in err
    assert " ".join(calls()[0]["words"]).count("hunter2") == 4
    Path("calls").unlink()
    assert "hunter2" not in out + err + str(files())
    assert "Pass it again" in refusal("resume", "run", "--trust-code")


def test_a_policy_from_before_it_started_is_not_taken():
    Path("model.npz").touch()
    code, _, err = call("train", *keys("nothing", *GATED, "trainer.folder={here}"))
    assert (code, "ended without writing trainer.policy_file" in err) == (1, True)


def test_its_policy_is_gated_and_gated_again_without_running():
    source = tabular.train(tiny(*TAXI, "run.dir=source"))
    result = rlpipe.train(keys("log+policy", *GATED), trust_code=True)
    assert (result.policy_sha256, result.gate.mean) == (source.policy_sha256, source.gate.mean)
    code, out, _ = call("train", *keys("log+policy", *GATED, "gate.min_return=0"), "--trust-code")
    assert (code, "training return" in out, len(calls())) == (3, False, 1)


def test_a_callback_stops_it():
    stop = Recorder(lambda hook, _: rlpipe.STOP if hook == "on_episode" else None)
    assert rlpipe.train(keys("log+hold"), [stop]).stop_reason == "callback"


def test_max_seconds_ends_it():
    assert call("train", *keys("hold", "train.max_seconds=0.05")).code == 75
    assert result_in("run")["stopReason"] == "max_seconds"


@pytest.mark.slow
def test_a_signal_reaches_it_and_a_repeat_from_elsewhere_starts_again():
    with running("train", *keys("log+hold")) as process:
        started = held()
        until(lambda: read_series(Path("run/metrics.jsonl"), "episode/return"))
        process.send_signal(signal.SIGUSR1)
        assert finish(process).code == 75
    assert all(map(is_gone, started))
    assert f"heard {signal.SIGUSR1:d}" in Path("run/output.log").read_text()
    Path("go").touch()
    os.chdir("run")
    code, _, err = call("resume", ".", "--trust-code")
    assert (code, "starts again" in err) == (0, True)
    assert len(read_series(Path("metrics.jsonl"), "episode/return")) == 20


@pytest.mark.slow
def test_nothing_outlives_a_sigkill_in_the_grace_period():
    with running("train", *keys("hold+deaf")) as process:
        started = held()
        process.terminate()
        os.killpg(process.pid, signal.SIGKILL)
        until(lambda: all(map(is_gone, started)))


@pytest.mark.slow
def test_mlflow_has_each_point_of_the_last_attempt_once():
    from rlpipe.store.run_folder import RunFolder
    from rlpipe.tracking.mirror import Mirror

    store, folder = tracking.new_store(), RunFolder("run")
    assert call("train", *keys("messy+fail")).code == 1
    Mirror(folder, store, lambda: None).send_metrics()
    assert call("train", *keys("messy+fail")).code == 1
    whole = folder.journal.read_bytes()
    for lines in (4, 9, None, None):  # as if the uploader had been killed each time
        folder.journal.write_bytes(b"".join(whole.splitlines(keepends=True)[:lines]))
        (mirror := Mirror(folder, store, lambda: None)).send_metrics()
    mirror.send_files(is_last=False)
    assert [run.info.run_id for run in tracking.runs(store)] == [mirror.run_id]
    for key in ("ret", "episode/return"):
        points = [(3, 2), (4, 7), (5, 1), (5, 1), (9, 2), (12, 3)]
        assert tracking.history(store, mirror.run_id, key) == points
    assert "output.log" in tracking.artifacts(store, mirror.run_id)


def study(*base):
    content = {
        "base": [line for line in base if line != "run.dir=run"],
        "params": {"trainer.kwargs.x": {"low": 0.0, "high": 1.0}},
        **{"dir": "study", "trials": 2, "seeds": 1, "workers": 1},
        "confirm": {"top": 1, "seeds": 2},
    }
    Path("sweep.yaml").write_text(yaml.safe_dump(content))
    return "sweep.yaml"


@pytest.mark.slow
def test_a_sweep_and_compare_go_by_the_training_score_and_say_so():
    code, out, err = call("sweep", study(*keys("log")))
    assert code == 0, err
    assert "seed does not reach the script" in err
    assert "for training return" in out
    found = report()
    assert (found["scoredBy"], found["notes"][0]["code"]) == ("training", "training_scores")
    top = -((found["best"]["params"]["trainer.kwargs.x"] - 0.3) ** 2)
    assert found["best"]["confirmedScore"] == pytest.approx(top - 0.5)
    assert len(calls()) == 2 + 4
    groups = sorted(Path("study/scoring").iterdir())
    assert call("compare", *groups).out.startswith("Means of training return on (unnamed)")
    assert rlpipe.compare(*groups).scored_by == "training"
    gated = ROOT / "tests/fixtures/format-1/tracked"
    assert "do not compare with the gate's" in refusal("compare", groups[0], gated)


@pytest.mark.slow
def test_a_sweep_plays_each_trials_policy():
    tabular.train(tiny(*TAXI, "run.dir=source"))
    file = study(*keys("log+policy", *GATED))
    found = rlpipe.sweep(file, ["trials=1", "confirm.top=0"], trust_code=True)
    assert (found.scored_by, found.best.tuning_score) == ("gate", -7)
    assert "id: Taxi-v4" in Path("study/exp/best.yaml").read_text()


@pytest.mark.slow
def test_the_example_script_runs(monkeypatch):
    Path("examples").symlink_to(ROOT / "examples")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    small = "train.steps=300", "gate.min_return=null", "tracking.enabled=false", "run.dir=run"
    result = rlpipe.train(["+exp=random_search", *small], config_dir="examples/trainers")
    assert result.gate.mean == rlpipe.evaluate("run/out/policy.onnx", ["env.id=CartPole-v1"]).mean
