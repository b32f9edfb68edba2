"""A run with very many episodes reaches MLflow in memory that does not grow with them."""

import json
import tracemalloc
from dataclasses import replace
from statistics import fmean

import pytest

from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking.curve import MOST_POINTS, Curve
from rlpipe.tracking.mirror import Mirror
from support.commands import call, result_in
from support.tracking import artifacts, history, new_store
from support.training import train


def run_with(points, name="run"):
    """A real run's folder, with these steps and returns as more episodes."""
    result = train(f"run.dir={name}")
    folder = RunFolder(result.run_dir)
    with folder.journal.open("a") as journal:
        for step, value in points:
            record = {"step": step, "time": 1, "metrics": {"episode/return": value}}
            print(json.dumps(record), file=journal)
    folder.write_result(replace(result, episode_rewards=[value for _, value in points]))
    return folder


def episodes(count):
    return [(100 + number, number / 7) for number in range(count)]


def send(folder, store):
    mirror = Mirror(folder, store, lambda: None)
    mirror.send_metrics()
    mirror.send_outcome()
    return mirror.run_id


@pytest.mark.parametrize("count", [1, MOST_POINTS - 1, MOST_POINTS, 50_001])
def test_a_curve_keeps_few_points_but_its_means_are_of_all(count):
    values, curve = [number**2 % 101 for number in range(count)], Curve()
    for step, value in enumerate(values, 1):
        curve.add(step, value)
    assert min(count, MOST_POINTS // 2) <= len(curve.points) < MOST_POINTS
    steps = range(curve.stride, count + 1, curve.stride)
    assert curve.points == [(step, values[step - 1]) for step in steps]
    means = [fmean(values[max(step - 5 * curve.stride, 0) : step]) for step in steps]
    assert curve.moving_means(5) == pytest.approx(means)


@pytest.mark.slow
def test_sending_takes_no_more_memory_for_ten_times_the_episodes(monkeypatch):
    monkeypatch.setattr("rlpipe.store.journal._READ_BYTES", 20_000)
    store, peaks = new_store(), []
    for count in (3_000, 30_000):
        folder = run_with(episodes(count), f"run{count}")
        send(folder, store)
        tracemalloc.start()
        send(folder, store)  # the second time, it also has to tell which points MLflow has
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 300_000  # the returns alone would take three times that


@pytest.mark.slow
def test_steps_that_come_again_are_sent_once_wherever_a_sync_stopped():
    points = [(step, float(number)) for number, step in enumerate([70, 80, 80, 70, 90, 80, 75])]
    store, folder = new_store(), run_with(points)
    lines = folder.journal.read_text().splitlines(keepends=True)
    for end in range(len(lines) - len(points), len(lines) + 1):
        folder.journal.write_text("".join(lines[:end]))
        run_id = send(folder, store)
    assert [p for p in history(store, run_id, "episode/return") if p[0] > 60] == sorted(points)


@pytest.mark.slow
def test_work_that_outlasts_the_wait_for_a_hang_is_no_outage(monkeypatch):
    store, points = new_store(), episodes(600_000)
    run_with(points)
    assert call("sync", "run").code == 0
    monkeypatch.setattr("rlpipe.tracking.tracker._PATIENCE_SECONDS", 2.0)
    code, _, err = call("sync", "run")  # it reads every line, and has nothing to send
    assert (code, err) == (0, "")
    result = result_in("run")
    assert (result["synced"], result["episodeRewards"]) == (True, [value for _, value in points])
    assert "curve.png" in artifacts(store, result["runId"])


def test_the_latest_value_is_the_one_at_the_highest_step_as_in_mlflow():
    store, folder = new_store(), run_with([(900, 1.0), (800, 2.0)])
    assert store.get_run(send(folder, store)).data.metrics["episode/return"] == 1
    with folder.journal.open("a") as journal:
        print(json.dumps({"step": 850, "time": 2, "metrics": {"episode/return": 3}}), file=journal)
    run_id = send(folder, store)
    assert store.get_run(run_id).data.metrics["episode/return"] == 1
    assert history(store, run_id, "episode/return")[-3:] == [(800, 2), (850, 3), (900, 1)]


def test_the_duration_of_an_extended_run_grows_while_it_trains():
    store, folder = new_store(), run_with([])
    ended_at = store.get_run(send(folder, store)).info.end_time
    folder.result.unlink()
    (mirror := Mirror(folder, store, lambda: None)).send_metrics()
    during = store.get_run(mirror.run_id).info
    assert (during.status, during.end_time > ended_at) == ("RUNNING", True)
