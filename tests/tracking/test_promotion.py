"""Jobs that promote at once, or that are repeated late."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import rlpipe
from rlpipe.tracking import turn
from rlpipe.tracking.registry import Registry
from support.commands import call, refusal, result_in
from support.ports import free_port
from support.tracking import client, new_store, tracked
from support.training import Recorder

pytestmark = pytest.mark.slow
PUBLISH = ("publish.model_name=walker", "gate.baseline=models:/walker@champion")


class Killed(BaseException):
    """Nothing handles it, as nothing would a SIGKILL."""


def champion(store):
    return int(store.get_registered_model("walker").aliases["champion"])


def empty_versions(store, count):
    store.create_registered_model("walker")
    for _ in range(count):
        store.create_model_version("walker", "file:///nowhere")


def test_only_one_job_has_its_turn_at_a_time():
    store, inside, most_inside = new_store(), set(), []
    empty_versions(store, 4)

    def promote(version):
        for _ in range(3):
            with turn.Turn(store, "walker", version).taken():
                inside.add(version)
                time.sleep(0.05)
                most_inside.append(len(inside))
                inside.remove(version)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(promote, range(1, 5)))
    assert most_inside == [1] * 12


def test_a_job_that_hangs_in_its_turn_loses_it(monkeypatch):
    monkeypatch.setattr(turn, "PATIENCE_SECONDS", 0.3)
    empty_versions(store := new_store(), 2)
    slow, quick = (turn.Turn(store, "walker", version) for version in (1, 2))
    with slow.taken(), quick.taken():
        assert (slow.is_mine(), quick.is_mine()) == (False, True)


@pytest.mark.parametrize(("margin", "code", "holder"), [(99, 0, 2), (0, 3, 1)])
def test_a_job_whose_champion_is_replaced_after_its_gate_is_gated_again(margin, code, holder):
    store = new_store()
    rlpipe.train(tracked("publish.model_name=walker", "publish.alias=other", "run.dir=rival"))

    def promote_the_rival(hook, event):
        if hook == "on_training_end":
            assert event.result.gate.baseline.found is None
            store.set_registered_model_alias("walker", "champion", "1")

    late = tracked(*PUBLISH, "seed=1", "train.steps=11", f"gate.margin={margin}")
    result = rlpipe.train(late, [Recorder(promote_the_rival)])
    assert (result.exit_code, champion(store)) == (code, holder)
    assert result_in("run")["gate"]["baseline"]["found"] == "models:/walker/1"
    if not code:
        version, baseline = store.get_model_version("walker", "2"), result.gate.baseline
        assert "margin of 99. models:/walker/1 has" in version.description
        assert version.tags["rlpipe.baseline"] == "models:/walker/1"
        assert float(version.tags["rlpipe.difference"]) == pytest.approx(baseline.difference, 1e-3)


@pytest.mark.parametrize("has_moved", [True, False])
@pytest.mark.parametrize("is_followed", [True, False])
def test_a_job_killed_at_its_move_never_undoes_a_later_one(has_moved, is_followed, monkeypatch):
    store, move = new_store(), Registry.set_alias
    first = tracked(*PUBLISH, "gate.margin=99")

    def die(*arguments):
        if has_moved:
            move(*arguments)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(Registry, "set_alias", die)
        rlpipe.train(first)
    if is_followed:
        assert call("train", *tracked(*PUBLISH, "gate.margin=99", "seed=1", "run.dir=b")).code == 0
    assert call("train", *first).code == 0
    assert (champion(store), result_in("run")["published"]["version"]) == (1 + is_followed, 1)
    assert len(store.search_model_versions()) == 1 + is_followed


def test_mlflows_own_variables_are_honoured(monkeypatch):
    store, registry = new_store(), new_store("models.db")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "sqlite:///models.db")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "ours")
    result = rlpipe.train(tracked(*PUBLISH))
    assert store.get_experiment(store.get_run(result.run_id).info.experiment_id).name == "ours"
    assert rlpipe.load_policy("models:/walker@champion").act([0.0, 0.0]) in (0, 1)
    monkeypatch.delenv("MLFLOW_REGISTRY_URI")
    assert (champion(registry), list(client().search_registered_models())) == (1, [])


def test_what_databricks_would_refuse_is_refused_before_training(monkeypatch):
    monkeypatch.setenv("DATABRICKS_HOST", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("DATABRICKS_TOKEN", "static-for-tests")
    assert "such as /Shared/rlpipe" in refusal("train", *tracked("tracking.uri=databricks"))
    there = "tracking.uri=databricks", "tracking.experiment=/Shared/a", "publish.model_name=a"
    assert "MLFLOW_REGISTRY_URI" in refusal("train", *tracked(*there))


def test_a_policy_is_published_once_in_each_registry():
    def publish(file):
        uri = f"tracking.uri=sqlite:///{file}"
        code, out, err = call("resume", "run", PUBLISH[0], uri, "--trust-code")
        assert code == 0, err
        return "is now version 1" in out

    new_store()
    shutil.copy("mlflow.db", "other.db")
    assert rlpipe.train(tracked("run.dir=run", PUBLISH[0])).published.version == 1
    shutil.copy("mlflow.db", "moved.db")
    assert [publish(file) for file in ("other.db", "other.db", "moved.db")] == [True, False, False]
