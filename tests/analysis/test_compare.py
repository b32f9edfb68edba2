import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from rlpipe.analysis import groups, report
from rlpipe.analysis.comparison import Comparison
from support.commands import call, refusal, shown
from support.tracking import new_store
from support.training import env, tiny, train

MARKUP = "<script>alert(1)<x>$\\bad$\x1b[31m"


@pytest.fixture
def group():
    """Makes copies of one real run, with other scores. A word in place of one is a status."""
    original = train("run.dir=original").run_dir

    def make(name, scores, env_id="Walk", step_size=0.001):
        for seed, score in enumerate(scores):
            folder = shutil.copytree(original, Path(name, f"{env_id}-{step_size}-{seed}"))
            result = json.loads((folder / "result.json").read_text()) | {"seed": seed}
            result["gate"]["mean"] = score
            if isinstance(score, str):
                result["status"] = score
                del result["gate"]
            (folder / "result.json").write_text(json.dumps(result))
            config = yaml.safe_load((folder / "config.yaml").read_text())
            config["env"]["id"], config["agent"]["step_size"] = env_id, step_size
            (folder / "config.yaml").write_text(yaml.safe_dump(config))
        return name

    return make


def compared(*arguments):
    code, out, err = call("compare", *arguments, "--json")
    assert code == 0, err
    return json.loads(out)


def test_groups_and_pairs(group):
    found = compared(group("a", [5, 6, 7, 99]), group("b", [1, 2, 3, 4]))
    assert [(g["name"], g["runs"], g["iqm"]) for g in found["groups"]] == [
        ("a", 4, 6.5),
        ("b", 4, 2.5),
    ]
    assert all(g["lower"] < g["iqm"] < g["upper"] for g in found["groups"])
    figures = {"probabilityOfImprovement": 1, "pValue": pytest.approx(2 / 70), "tooFewSeeds": False}
    assert found["pairs"] == [{"a": "a", "b": "b", "verdict": "better", **figures}]
    assert compared("b", "a")["pairs"][0]["verdict"] == "worse"


def test_too_few_seeds_are_called_that(group):
    out = call("compare", group("a", [7, 8, 9]), group("b", [1, 2, 3])).out
    assert "inconclusive: too few seeds" in out


def test_a_diverged_run_ranks_last_and_takes_the_lowest_score(group):
    found = compared(group("a", ["diverged", 5]), group("b", [-3]))
    assert (found["groups"][0]["iqm"], found["groups"][0]["diverged"]) == (1, 1)
    assert found["pairs"][0]["probabilityOfImprovement"] == 0.5


@pytest.mark.parametrize("last", ["diverged", 500])
@pytest.mark.slow
def test_a_group_shows_no_score_that_its_runs_did_not_earn(group, last):
    names = group("a", ["diverged"] * 7 + [last]), group("b", [500] * 5)
    found = compared(*names)
    assert [[g[key] for key in ("iqm", "lower", "upper")] for g in found["groups"]] == [
        [None] * 3,
        [500] * 3,
    ]
    assert found["pairs"][0]["verdict"] == "worse"
    out = call("compare", *names, "--report", "report.html").out
    assert re.search(r"^a +8 +\d +- +-$", out, re.MULTILINE)
    assert "so it has no IQM" in out
    assert "<td>-</td><td>-</td>" in Path("report.html").read_text()


def test_a_diverged_run_is_above_no_score_in_the_profile(group):
    names = group("a", ["diverged", 500]), group("b", [500])
    figure = report._performance_profiles(Comparison([groups.load(name, None) for name in names]))
    assert [max(line.get_ydata()) for line in figure.axes[0].lines[:2]] == [0.5, 1]


def test_a_lowest_score_that_flatters_a_group_is_pointed_out(group):
    group("a", ["diverged", 400])
    assert "That flatters a" in call("compare", "a", group("b", [500])).out
    out = call("compare", "a", group("c", [3])).out
    assert ("1 of 2 runs of a diverged" in out, "flatters" in out) == (True, False)


def test_runs_without_a_score_and_repeats_are_named_and_left_out(group):
    group("a", [1, "interrupted", "failed", "finished", 2, 3])
    Path("a/Walk-0.001-4/result.json").unlink()
    Path("a/Walk-0.001-5/result.json").write_text("{")
    shutil.copytree("a/Walk-0.001-0", "a/again")
    reasons = re.findall(r"Left out: \S+ \((.*)\)", call("compare", "a").out)
    assert reasons == [
        *("interrupted", "failed", "it was not gated", "unfinished", "damaged"),
        "it repeats a/Walk-0.001-0",
    ]
    assert compared("a")["groups"][0]["runs"] == 1


def test_environments_are_scaled_and_ranked_apart(group):
    for name, offset in (("a", 3), ("b", 0)):
        group(name, [offset, offset + 1, offset + 2], "Small")
        group(name, [-1000 + 100 * (offset + n) for n in range(3)], "Large")
    found = compared("a", "b")
    assert [g["iqm"] for g in found["groups"]] == pytest.approx([0.8, 0.2])
    assert found["pairs"][0]["pValue"] == pytest.approx(2 / 400)


def test_a_group_is_split_by_a_key_and_mixing_is_pointed_out(group):
    group("all", [1, 2], step_size=0.1)
    group("all", [3, 4, 5], step_size=0.2)
    out = call("compare", "all").out
    assert ("differ in agent.step_size" in out, "share seeds" in out) == (True, True)
    group("all", [6], step_size=0.3)
    Path("all/Walk-0.3-0/config.yaml").write_text("{")
    assert len(compared("all", "--by", "agent.step_size", "--by", "seed")["groups"]) == 5
    parts = compared("all", "--by", "agent.stepSize")["groups"]
    assert [(g["name"], g["runs"]) for g in parts] == [
        ("agent.step_size=0.1", 2),
        ("agent.step_size=0.2", 3),
    ]
    assert compared("all", "--by", "agent")["groups"][0]["name"] == "agent=dqn"


def test_the_notes_name_each_differing_key_once(group):
    for name in "ab":
        group(name, [1, 2], step_size=0.1)
        group(name, [3, 4], step_size=0.2)
    config = Path("a/Walk-0.1-0/config.yaml")
    config.write_text(config.read_text().replace("deterministic: true", "deterministic: false"))
    out = call("compare", "a").out
    assert (out.count("agent.step_size"), out.count("eval.deterministic")) == (1, 1)
    assert "differ in agent.step_size, their task" in out
    out = call("compare", "a", "b").out
    assert (out.count("agent.step_size"), out.count("eval.deterministic")) == (1, 1)


def test_scores_from_different_tasks_are_pointed_out():
    folders = [train(f"env.step_limit={limit}").run_dir for limit in (3, 9)]
    assert "may not be comparable, since env.step_limit differs" in call("compare", *folders).out


@pytest.mark.parametrize("agent", ["dqn", "sac", "ppo"])
def test_a_released_run_does_not_differ_from_the_same_run_today(group, agent):
    released = (Path(__file__).parents[1] / f"fixtures/released-0.1.0/{agent}.yaml").read_text()
    as_then = ["agent.scale_bytes=false", "agent.cnn_for_parts=false"]
    as_then += ["agent.target_kl=null"] if agent == "ppo" else []
    today = shown(f"agent={agent}", f"env.id={yaml.safe_load(released)['env']['id']}", *as_then)
    for name, config in (("old", released), ("new", yaml.safe_dump(today))):
        Path(group(name, [1]), "Walk-0.001-0/config.yaml").write_text(config)
    assert Comparison([groups.load(name, None) for name in ("old", "new")]).differing_keys == []


def test_bad_groups_are_refused(group):
    group("a", [1, 2])
    Path("empty").mkdir()
    Path("notes.txt").write_text("mine")
    assert "empty holds no runs" in refusal("compare", "a", "empty")
    assert "neither a folder nor an experiment" in refusal("compare", "a", "nowhere")
    assert "a has Walk, and b has Other" in refusal("compare", "a", group("b", [1], "Other"))
    assert "no run with a score" in refusal("compare", group("c", ["interrupted"]))
    assert "diverged" in refusal("compare", group("d", ["diverged"]))
    assert "agent.step_size" in refusal("compare", "a", "--by", "agent.stepsiz")
    assert "once" in refusal("compare", "a", "a")
    assert "no .html file" in refusal("compare", "a", "--report", "notes.txt")


def test_the_report_stands_alone_and_keeps_markup_as_text(group):
    names = group(MARKUP, [1, 2], step_size="<b>"), group("b", [3, "diverged"])
    code, out, _ = call("compare", *names, "--report", "deep/report.html")
    page = Path("deep/report.html").read_text()
    assert (code, "\x1b" in out, "<script>alert" in out) == (0, False, True)
    assert not re.search("<script|<b>|http", re.sub('base64,[^"]*', "", page))
    assert "&lt;script&gt;alert" in page
    assert "<td>agent.step_size</td><td>&lt;b&gt;</td><td>0.001</td>" in page
    assert page.count('src="data:image/png') == 2


@pytest.mark.slow
def test_an_experiment_gives_what_its_folders_give():
    new_store()
    tracked = ("tracking.enabled=true", "tracking.experiment=mine", *env("Faulty", fault="reward"))
    jobs = tiny(*tracked, "run.dir=all", "+env.kwargs.at=30,999", "seed=1,2", "eval.every=0")
    assert call("train", "-m", *jobs).code == 4
    by_key = ("--by", "env.kwargs.at", "--report", "report.html")
    found = compared("mine", *by_key)
    assert [g["diverged"] for g in found["groups"]] == [2, 0]
    assert found == compared("all", *by_key)
    assert "Did you mean mine?" in refusal("compare", "mien")


def test_no_two_of_forty_groups_are_drawn_alike():
    assert len({report.Line.of(group) for group in range(40)}) == 40


def test_small_scores_keep_their_digits(group):
    assert "8.05e-05 to 8.05e-05" in call("compare", group("a", [8.05e-05])).out
