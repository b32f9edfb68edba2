"""What a reviewer sees, at 1,280 px. `SCREENSHOTS=FOLDER` keeps a picture of each page.

The tests share one store, one `rlpipe ui` and one browser. Each has an experiment of its own.
"""

import re
import signal
from pathlib import Path

import pytest
from selenium.webdriver.common.by import By

import rlpipe
from support.browser import can_read, chromium, photograph, set_width, shows, ui, visit
from support.commands import call, finish, result_in
from support.errand import errand
from support.processes import held, hold, running, until
from support.sweeps import X, report, sweep_file, trouble
from support.tracking import client, new_store, runs, tracked
from support.training import tiny

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)> **[a](b)** `c`"
STEP_SIZE = "agent.step_size=8.05075112345679e-05"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("reviewed")


@pytest.fixture(scope="module")
def address(home):
    """What `rlpipe ui` prints, for a store whose latest runs are in an experiment made by hand."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setenv("XDG_CACHE_HOME", str(home))
        store = new_store()
        store.create_experiment("by hand")
        store.create_experiment("newer, and empty")
        common = ("tracking.experiment='by hand'", "tracking.enabled=true", "gate.min_return=-9")
        for own in ("train.steps=90", "train.batch_size=4", "agent.hidden=[4]", "seed=0"):
            rlpipe.train(tiny(*common, own, STEP_SIZE))
        with ui() as printed:
            yield printed


@pytest.fixture(scope="module")
def browser(address):
    with chromium() as browser:
        set_width(browser, 1280)
        browser.get(address)
        can_read(browser, "MLflow Assistant", "rlpipe.verdict", "passed")
        photograph(browser, "first-visit")
        # MLflow opens that panel on a first visit, and it stays closed once it has been closed.
        panel = "[data-component-id='mlflow.assistant.chat_panel.close']"
        browser.find_element(By.CSS_SELECTOR, panel).click()
        yield browser


@pytest.fixture
def store(home, address, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow.db")
    return client(home / "mlflow.db")


def printed_link(out):
    return re.search(r"http://\S+", out)[0]


def follow(browser, text):
    (link,) = until(lambda: browser.find_elements(By.LINK_TEXT, text), 60)
    visit(browser, link.get_attribute("href"))


def top_to_bottom(browser, text):
    links = browser.find_elements(By.PARTIAL_LINK_TEXT, text)
    return [link.text for link in sorted(links, key=lambda link: link.location["y"])]


def test_the_printed_link_lands_on_runs_that_can_be_told_apart(browser, address, store):
    visit(browser, address)
    columns = "rlpipe.verdict", "gate/mean", "gate/lower", "final/steps", "eval/best_return"
    page = can_read(browser, "by hand", *columns, "step_size=8.051e-05-seed0-steps=90")
    photograph(browser, "results")
    assert len({line for line in page.splitlines() if "step_size=8.051e-05" in line}) == 4
    visit(browser, address.partition("&")[0])  # MLflow's own table, whose names are narrower
    page = can_read(browser, "4", "step_size=")
    assert len({line for line in page.splitlines() if "step_size=" in line}) == 4


def test_a_run_that_is_interrupted_resumed_and_extended(browser, address, store):
    options = tracked("tracking.experiment=life", "gate.min_return=-99")
    with running("train", *options, hold(30)) as process:
        held()
        (run,) = until(lambda: store.get_experiment_by_name("life") and runs(store, "life"))
        until(lambda: "mlflow.note.content" in store.get_run(run.info.run_id).data.tags)
        page = f"/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
        link = f"{address.partition('/#')[0]}{page}?workflowType=machine_learning"
        visit(browser, link)
        can_read(browser, "Running", "dqn on support.envs:Walk-v0, seed 0")
        photograph(browser, "running")
        process.send_signal(signal.SIGTERM)
        assert printed_link(finish(process).out) == link
    visit(browser, link)
    can_read(browser, "Interrupted: a signal arrived")
    photograph(browser, "interrupted")

    Path("go").touch()
    assert call("train", *options, hold(70)).code == 0
    visit(browser, link)
    can_read(browser, "Finished", "PASSED against -99", "steps=60")
    assert "Interrupted" not in shows(browser)
    photograph(browser, "resumed")

    Path("go").unlink()
    with running("resume", "run", "train.steps=200", "gate.min_return=99", "--trust-code") as more:
        until(
            lambda: "PASSED" not in store.get_run(run.info.run_id).data.tags["mlflow.note.content"]
        )
        until(lambda: store.get_run(run.info.run_id).info.status == "RUNNING")
        visit(browser, link)
        can_read(browser, "Running", "steps=200")
        assert not re.search("PASSED|passed|Finished", shows(browser))
        photograph(browser, "being-extended")
        Path("go").touch()
        assert finish(more).code == 3
    visit(browser, link)
    can_read(browser, "Finished", "FAILED against 99")
    photograph(browser, "extended")


def test_a_name_stays_text_and_the_files_open(browser, store):
    options = tracked(f"run.name={MARKUP}", "env.id=CartPole-v1", "eval.video=true")
    link = printed_link(call("train", *options).out)
    visit(browser, link)
    assert shows(browser, "Mean return").count(MARKUP) >= 2  # the title, and the command
    assert not browser.find_elements(By.CSS_SELECTOR, "img[src=x]")
    has_picture = "return [...document.images].some(i => [990, 400].includes(i.naturalWidth))"
    for artifact in ("curve.png", "clip.gif"):
        visit(browser, link.replace("?", f"/artifacts/{artifact}?"))
        until(lambda: browser.execute_script(has_picture), 60)


def test_task_metrics(browser, store):
    for luck in (0.6, 1, 0.2):
        options = (*errand(luck=luck), "tracking.experiment=errands", f"run.dir=luck{luck}")
        options += ("gate.require={is_success:{min:0.45},speed:{max:9}}", "gate.episodes=60")
        link = printed_link(call("train", *tracked(*options)).out)
    visit(browser, link)
    can_read(browser, "FAILED against is_success >= 0.45")
    follow(browser, "Table of results")
    can_read(browser, "rlpipe.unmet", "is_success >= 0.45", "gate/info/is_success", "luck=0.6")
    photograph(browser, "task-metrics")
    browser.find_element(By.XPATH, "//*[@role='columnheader']//*[.='gate/info/is_success']").click()

    def is_sorted():
        lucks = re.findall(r"luck=([\d.]+)", " ".join(top_to_bottom(browser, "luck=")))
        return lucks in (["1", "0.6", "0.2"], ["0.2", "0.6", "1"])

    until(is_sorted, 60)
    visit(browser, link.replace("?", "/model-metrics?"))
    shows(browser, "episode/info", "eval/info")
    (search,) = browser.find_elements(By.CSS_SELECTOR, "input[placeholder*='metric charts']")
    search.send_keys("is_success")
    until(lambda: browser.find_elements(By.CSS_SELECTOR, ".scatterlayer .js-line"), 60)


def test_a_sweep_whose_winner_came_third_and_is_worse_than_the_baseline(browser, store):
    store.create_experiment("tuning")
    base = ["tracking.enabled=true", "tracking.experiment=tuning", "+env.kwargs.x=0.3"]
    base.append(trouble({"choosing/0000": "nan", "choosing/0001": "nan"}))  # the best two in tuning
    params = X | {"agent.step_size": {"low": 1e-5, "high": 1e-4, "log": True}}
    file = sweep_file(base, params=params, trials=4, confirm={"top": 3, "seeds": 2})
    visit(browser, printed_link(call("sweep", file).out))
    best, trials = report()["best"], report()["trials"]
    assert sum(trial["value"] > best["tuningScore"] for trial in trials) == 2
    step_size = f"step_size={best['params']['agent.step_size']:.4g}"
    can_read(browser, "WORSE than the baseline", f"trial {best['number']}: ", step_size)
    photograph(browser, "sweep")

    follow(browser, "Table of results")
    step_sizes = [f"step_size={trial['params']['agent.step_size']:.4g}" for trial in trials]
    can_read(browser, "trial/value", "\nwinner", *step_sizes)
    photograph(browser, "trials")
    assert top_to_bottom(browser, "trial-")[2] == f"trial-{best['number']}"
    marks = browser.find_elements(By.CSS_SELECTOR, ".ag-cell[col-id*='rlpipe.winner']")
    marks.sort(key=lambda mark: mark.location["y"])
    assert [mark.text for mark in marks] == ["-", "-", "winner", "-"]


def test_a_version_that_was_promoted_within_a_margin(browser, address, store):
    options = "tracking.experiment=shipped", "publish.model_name=walker", "env.id=CartPole-v1"
    options += "gate.baseline=models:/walker@champion", "gate.margin=500"
    for seed in (0, 1):
        out = call("train", *tracked(*options, f"seed={seed}", f"run.dir=run{seed}")).out
    difference = f"the difference is {result_in('run1')['gate']['baseline']['difference']:+.1f}"
    reasons = "models:/walker/1 has", difference[:-2], "with a margin of 500"
    visit(browser, printed_link(out))
    can_read(browser, *reasons)
    photograph(browser, "promoted-run")
    model = f"{address.partition('/#')[0]}/#/models/walker"
    visit(browser, f"{model}?workflowType=machine_learning")
    can_read(browser, "champion", "Version 2")
    photograph(browser, "registry")
    visit(browser, f"{model}/versions/2?workflowType=machine_learning")
    can_read(browser, "Promoted to", *reasons)
    photograph(browser, "version")
    assert not browser.find_elements(By.CSS_SELECTOR, "a[href*='github.com/champion']")


@pytest.mark.parametrize("width", [1280, 390])
def test_the_report_with_long_names_and_four_groups(browser, width):
    alike = "trained_on_the_nightly_build_with_prioritized_replay_and_wide_layers"
    names = [f"{start}_{alike}" for start in ("ours", "theirs", "old", "new")]
    for index, name in enumerate(names):
        for seed in range(2):
            own = f"agent.step_size={8.05075112345679e-05 * 9**index}", f"seed={seed}"
            rlpipe.train(tiny("env.id=CartPole-v1", f"run.dir={name}/{seed}", *own))
    assert call("compare", *names, "--report", "report.html").code == 0
    set_width(browser, width, height=6000)  # all of the page, since a phone has no scroll bar
    try:
        visit(browser, Path("report.html").resolve().as_uri())
        page = can_read(browser, "Config differences", "8.05075112345679e-05")
        photograph(browser, f"report-{width}")
        assert "".join(page.split()) == "".join(shows(browser).split())  # nothing is cut off
        for legend in browser.find_elements(By.CLASS_NAME, "legend"):
            assert legend.text.split()[1::2] == names
        scales = "return [...document.images].map(i => i.width / i.naturalWidth)"
        assert min(browser.execute_script(scales)) > 0.55  # which keeps their text over 12 px
    finally:
        set_width(browser, 1280)
