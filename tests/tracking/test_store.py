from pathlib import Path

import pytest

from rlpipe.tracking.records import params
from support.commands import finish, result_in, start
from support.tracking import client, new_store, runs
from support.training import tiny


def test_mlflow_accepts_every_cleaned_key_and_keeps_them_apart():
    keys = ["a[0]", "a(0)", "a_0_", "+exp", "", "/a", "a/", "a//b", "../a", "a/./b", "a/..", "é b"]
    keys += ["k" * 300, "k" * 301]
    store = new_store()
    run_id = store.create_run("0").info.run_id
    store.log_batch(run_id, params=params({key: index for index, key in enumerate(keys)}))
    assert len(store.get_run(run_id).data.params) == len(keys)


@pytest.mark.slow
def test_eight_processes_and_no_store_yet():
    processes = [start("train", *tiny("tracking.enabled=true")) for _ in range(8)]
    assert [(code, err) for code, _, err in map(finish, processes)] == [(0, "")] * 8
    ids = {result_in(folder)["runId"] for folder in Path("runs").iterdir()}
    assert len(ids) == 8
    assert {run.info.run_id: run.info.status for run in runs(client())} == dict.fromkeys(
        ids, "FINISHED"
    )
