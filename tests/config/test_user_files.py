import pytest

from rlpipe.config.compose import Composer
from support.commands import HEADER, experiment, refusal, shown

BODY = "run:\n  name: été\ntrain:\n  steps: 4e4\n"
SAME = {
    "plain": HEADER + BODY,
    "bom": "\ufeff" + HEADER + BODY,
    "crlf": (HEADER + BODY).replace("\n", "\r\n"),
    "title": "# Été: 实验\n\n" + HEADER + BODY,
    "document marker": "---\n" + HEADER + BODY,
    "tight header": "#@package _global_\n" + BODY,
    "empty sections": HEADER + BODY + "gate:\n  # min_return: 3\nenv:\n  kwargs:\n",
}
BAD = {
    BODY: "mine.yaml must begin with the line `# @package _global_`",
    (HEADER + BODY).encode("utf-16"): "Save it as UTF-8",
    HEADER + "agent:\n  stepSize: 0.1\n": "Write it as agent.step_size",
    HEADER + "train:\n  stepz: 1\n": "Did you mean train.steps?",
    HEADER + "train.steps: 5\n": "put `steps:` indented under `train:`",
    HEADER + "train:\n\tsteps: 5\n": "mine.yaml, line 3: use spaces",
    f"```yaml\n{HEADER}{BODY}```\n": "line 1: remove the backticks",
    HEADER + "seed: 1\nseed: 2\n": "duplicate key seed",
    HEADER + "- seed\n": "`key: value` lines",
    HEADER + "agent: sac\n": "- override /agent: NAME",
    HEADER + "defaults:\n- agent: sac\n": "- override /GROUP: NAME",
    HEADER + "defaults:\n- /agent: sac\n": "- override /GROUP: NAME",
    HEADER + "defaults:\n- override agent: sac\n": "- override /GROUP: NAME",
    HEADER + "defaults:\n- override /agent: sack\n": "Did you mean sac?",
}


@pytest.mark.parametrize("form", SAME)
def test_files_as_editors_save_them(form):
    expected = shown("run.name=été", "train.steps=40000", "tracking.experiment=mine")
    assert shown(*experiment(SAME[form])) == expected


@pytest.mark.parametrize("content", BAD, ids=range(len(BAD)))
def test_a_bad_file_is_explained(content):
    assert BAD[content] in refusal("train", *experiment(content))


def test_a_name_stays_as_typed():
    run = shown(*experiment(HEADER + "run:\n  name: 1.10\n  tags: {reviewed: no}\n"))["run"]
    assert (run["name"], run["tags"]) == ("1.10", {"reviewed": "no"})


@pytest.mark.parametrize("name", ["exp/cartpole_dqn.yaml", "agent/dqn.yaml"])
def test_a_shadowed_file_is_refused(name):
    experiment(HEADER, name)
    assert f"{name} is shadowed" in refusal("train", "-cd", "conf", "+exp=cartpole_dqn")


def test_a_shadowed_file_is_refused_however_it_is_chosen():
    experiment("enabled: true\n", "extensions/curiosity.yaml")
    assert "is shadowed" in refusal("train", "-cd", "conf", "+extensions=[curiosity]")
    experiment(HEADER, "exp/pendulum_sac.yaml")
    assert "is shadowed" in refusal("train", *experiment(HEADER + "defaults: [pendulum_sac]\n"))


def test_the_keys_in_a_file_that_is_chosen_in_a_list_are_the_users():
    experiment(HEADER + "agent: {discount: 0.5}\n", "extensions/mine.yaml")
    assert "agent.discount" in Composer("conf").settings(["+extensions=[curiosity,mine]"]).given


@pytest.mark.filterwarnings("ignore:Support for .yml")
def test_a_misplaced_file_is_explained():
    assert "only .yaml" in refusal("train", *experiment(HEADER, "exp/mine.yml"))
    assert "lower case" in refusal("train", *experiment(HEADER, "exp/other.YAML")[:2], "+exp=other")
    assert "above exp: conf" in refusal("train", "--config-dir", "conf/exp", "+exp=mine")


def test_a_no_break_space_that_breaks_the_file_is_named():
    pasted = experiment(HEADER + "train:\n  steps:\xa050\n  batch_size: 8\n")
    assert "line 3: retype its no-break space" in refusal("train", *pasted)
