"""Follows docs/tutorial.md: writes its files, and runs its commands."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.processes import shell

TUTORIAL = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()


@pytest.mark.slow
def test_the_tutorial_works_as_written():
    for name, content in re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)```", TUTORIAL, re.M | re.S):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    printed = ""
    for command in "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL, re.S)).splitlines():
        if not command.startswith("rlpipe ui"):  # the browser test has that
            codes = re.findall(r"\d+", command.partition("# exits")[2]) or ["0"]
            done = shell(command)
            assert str(done.returncode) in codes, f"{command}\n{done.stdout}\n{done.stderr}"
            printed += done.stdout
    assert "Continuing from step" in printed
    assert "array([1, 0]" in printed
    assert "models:/room/1 has" in printed

    (line,) = re.findall(r"```cron\n(?:\S+ ){5}(.*)", TUTORIAL)
    Path(".venv").symlink_to(sys.prefix)
    as_cron = line.replace("/srv/rl", str(Path.cwd())).replace("\\%", "%")
    assert subprocess.run(as_cron, shell=True, cwd="/", env={}).returncode in (0, 3)
    assert "Baseline" in Path("nightly.log").read_text()
