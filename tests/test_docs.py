import re
from pathlib import Path

import yaml

from rlpipe.algorithms.registry import ALGORITHMS
from rlpipe.config.agent_keys import own_keys
from rlpipe.config.schema import DEFAULTS, GROUPS, USER_MAPS
from rlpipe.core.trees import flatten
from rlpipe.tuning.spec import Spec
from support.commands import shown

ROOT = Path(__file__).parents[1]


def defaults_in(page):
    table = (
        (ROOT / "docs" / page).read_text().partition("| Key | Default |")[2].partition("\n\n")[0]
    )
    rows = re.findall(r"^\| `([\w.]+)` \| `(.*?)` \|", table, re.MULTILINE)
    return {key: yaml.safe_load(default) for key, default in rows}


def test_the_config_reference_has_every_key_with_its_default():
    with_the_rest = shown("agent=ddpg", "replay=prioritized")  # the keys that DQN's run leaves out
    composed = flatten(with_the_rest) | flatten(shown()) | {key: {} for key in USER_MAPS}
    for name in ALGORITHMS:  # a key that DQN lacks has the default of the first agent with it
        composed = flatten(own_keys(name), "agent.") | composed
    composed = flatten(DEFAULTS["trainer"], "trainer.") | composed
    for group in GROUPS:
        del composed[f"{group}.name"]
    assert defaults_in("configuration.md") == composed


def test_the_extensions_page_has_every_key_with_its_default():
    keys = flatten(DEFAULTS["extensions"])
    shown_elsewhere = ("enabled", "phases")
    assert defaults_in("extensions.md") == {
        k: v for k, v in keys.items() if not k.endswith(shown_elsewhere)
    }


def test_the_sweep_reference_has_every_key_with_its_default():
    spec = Spec(params={"key": {"choices": [1]}}).model_dump(exclude={"params"})
    assert defaults_in("sweeps.md") == flatten(spec)


def test_every_link_between_pages_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
