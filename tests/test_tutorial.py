"""Follows docs/tutorial.md."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from rlpipe.core.trees import flatten
from support.processes import shell

TUTORIAL = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()


@pytest.mark.slow
def test_the_tutorial_works_as_written(monkeypatch):
    printed = ""
    for command in "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL, re.S)).splitlines():
        if command.startswith("cd "):
            monkeypatch.chdir(command.removeprefix("cd "))
        elif not command.startswith("rlpipe ui"):  # the browser test has that
            codes = re.findall(r"\d+", command.partition("# exits")[2]) or ["0"]
            done = shell(command)
            assert str(done.returncode) in codes, f"{command}\n{done.stdout}\n{done.stderr}"
            printed += done.stdout
    assert "Continuing from step" in printed
    assert "PASSED against profit >= 380 and fill_rate >= 0.9 and waste <= 15" in printed
    assert re.search(r"array\(\[[4-8]\]", printed)
    assert "models:/shop/1 has" in printed

    quoted = flatten(yaml.safe_load(re.findall(r"```yaml\n(.*?)```", TUTORIAL, re.S)[0]))
    assert quoted.items() <= flatten(yaml.safe_load(Path("conf/exp/shop.yaml").read_text())).items()
    (line,) = re.findall(r"```cron\n(?:\S+ ){5}(.*)", TUTORIAL)
    as_cron = line.replace("/srv/shop", str(Path.cwd()))
    assert subprocess.run(as_cron, shell=True, cwd="/", env={}).returncode in (0, 3)
    assert "Baseline" in Path("nightly.log").read_text()
