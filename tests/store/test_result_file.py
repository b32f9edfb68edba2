import json
from pathlib import Path

import pytest

from rlpipe.core.errors import DamagedFile
from rlpipe.core.files import write_json
from rlpipe.store.result_file import copy_with, read_without_episodes

PATH = Path("result.json")


def result(episodes):
    lists = {"episodeRewards": [n / 7 for n in range(episodes)], "episodeSteps": [3] * episodes}
    alike = {"error": '\n  "episodeRewards": [\n', "nested": {"episodeSteps": [1, 2]}}
    return {"synced": False, **alike, **lists, "last": [4]}


@pytest.mark.parametrize("episodes", [0, 1, 20_000])
def test_the_lists_are_left_out_of_reading_and_kept_in_a_copy(episodes):
    write_json(PATH, result(episodes))
    assert read_without_episodes(PATH) == result(0)
    copy_with({"synced": True}, PATH, PATH)
    assert PATH.read_text() == json.dumps(result(episodes) | {"synced": True}, indent=2) + "\n"


@pytest.mark.parametrize(("indent", "newline"), [(None, "\n"), (4, "\n"), (2, "\r\n")])
def test_a_file_that_was_saved_another_way_loses_nothing(indent, newline):
    PATH.write_text(json.dumps(result(5), indent=indent), newline=newline)
    copy_with({"synced": True}, PATH, PATH)
    assert json.loads(PATH.read_text()) == result(5) | {"synced": True}


def test_a_file_that_ends_within_a_list_is_damaged():
    PATH.write_text(json.dumps(result(500), indent=2)[:2000])
    with pytest.raises(DamagedFile):
        read_without_episodes(PATH)
