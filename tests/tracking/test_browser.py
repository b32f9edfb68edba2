"""What a reviewer sees in MLflow's UI."""

import re

import pytest
from selenium.webdriver.common.by import By

from support.browser import chromium, shows, ui
from support.commands import call
from support.errand import errand
from support.processes import until
from support.sweeps import sweep_file
from support.tracking import new_store, runs, tracked

MARKUP = "<img src=x onerror=alert(1)> **[a](b)** `c`"


def printed_link(out, address):
    return address.partition("/#")[0] + re.search(r"/#/experiments/\S+", out)[0]


def follow(browser, text):
    (link,) = until(lambda: browser.find_elements(By.LINK_TEXT, text), 60)
    browser.get(link.get_attribute("href"))


def review_task_metrics(browser, link):
    browser.get(link)
    shows(browser, "FAILED against is_success >= 0.45", "gate/info/is_success")
    follow(browser, "Table of results")
    shows(browser, "rlpipe.unmet", "is_success >= 0.45", "gate/info/is_success", "luck=0.6")
    browser.find_element(By.XPATH, "//*[@role='columnheader']//*[.='gate/info/is_success']").click()

    def is_sorted():
        rows = browser.find_elements(By.PARTIAL_LINK_TEXT, "luck=")
        shown = " ".join(row.text for row in sorted(rows, key=lambda row: row.location["y"]))
        return re.findall(r"luck=([\d.]+)", shown) in (["1", "0.6", "0.2"], ["0.2", "0.6", "1"])

    until(is_sorted, 60)
    browser.get("about:blank")
    browser.get(link.replace("?", "/model-metrics?"))
    shows(browser, "episode/info", "eval/info")
    (search,) = browser.find_elements(By.CSS_SELECTOR, "input[placeholder*='metric charts']")
    search.send_keys("is_success")
    until(lambda: browser.find_elements(By.CSS_SELECTOR, ".scatterlayer .js-line"), 60)
    browser.get("about:blank")


@pytest.mark.slow
def test_runs_and_a_sweep_in_the_browser():
    store = new_store()
    named = tracked(f"run.name={MARKUP}", "gate.min_return=-9", "env.id=CartPole-v1")
    first = call("train", *named, "eval.video=true").out
    call("train", *tracked("run.dir=other", "seed=1", "gate.min_return=99", "agent.step_size=0.02"))
    study = call("sweep", sweep_file(["tracking.enabled=true", "tracking.experiment=tuning"])).out
    other_name = runs(store)[0].info.run_name
    assert "step_size=0.02-seed1" in other_name

    errands = {}
    for luck in (0.6, 1, 0.2):
        options = (*errand(luck=luck), "tracking.experiment=errands", f"run.dir=luck{luck}")
        options += ("gate.require={is_success:{min:0.45},speed:{max:9}}", "gate.episodes=60")
        errands[luck] = call("train", *tracked(*options)).out

    with ui() as address, chromium() as browser:
        review_task_metrics(browser, printed_link(errands[0.2], address))
        browser.get(printed_link(first, address))
        page = shows(browser, "PASSED against -9", "Model metrics", "gate/mean")
        assert "Prompts" not in page  # of the GenAI view
        assert page.count(MARKUP) >= 2  # the title, and the command in the description
        assert not browser.find_elements(By.CSS_SELECTOR, "img[src=x]")

        follow(browser, "Table of results")
        shows(browser, "eval/best_return", "final/return", "gate/mean", "passed", "failed")
        table = browser.current_url.replace("attributes.start_time", "metrics.%60gate/mean%60")
        means = {run.info.run_name: run.data.metrics["gate/mean"] for run in runs(store)}
        for lowest_first in (True, False):
            browser.get("about:blank")
            browser.get(
                table.replace("orderByAsc=false", f"orderByAsc={lowest_first}".replace("T", "t"))
            )
            page = shows(browser, *means)
            assert sorted(means, key=page.index) == sorted(
                means, key=means.get, reverse=not lowest_first
            )

        for artifact in ("curve.png", "clip.gif"):
            browser.get("about:blank")
            browser.get(printed_link(first, address).replace("?", f"/artifacts/{artifact}?"))
            until(
                lambda: browser.execute_script(
                    "return [...document.images].some(i => [990, 400].includes(i.naturalWidth))"
                ),
                60,
            )
        browser.get("about:blank")
        browser.get(printed_link(first, address).replace("?", "/artifacts/result.json?"))
        shows(browser, "formatVersion")

        browser.get(printed_link(study, address))
        shows(browser, "Child runs", "trial-2")
        follow(browser, "Table of results")
        shows(browser, "trial/value", "trial-0", "trial-1", "3 matching runs")
    assert all(run.info.end_time >= run.info.start_time for run in runs(store, "tuning"))
