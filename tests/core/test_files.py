import zipfile
from pathlib import Path

import numpy as np
import pytest

from rlpipe.core.disk import atomic_write
from rlpipe.core.errors import ConfigError, DamagedFile
from rlpipe.core.files import read_archive, read_json, write_archive, write_json

PATH = Path("file")


def test_an_archive_keeps_types_and_large_integers():
    write_archive(PATH, {"a": {"b": np.float32([[1, 2]])}, "rng": 2**127 + 1, "c": [None, 0.1]}, 1)
    state = read_archive(PATH, 1)
    np.testing.assert_array_equal(state["a"]["b"], np.float32([[1, 2]]), strict=True)
    assert (state["rng"], state["c"]) == (2**127 + 1, [None, 0.1])


def test_a_failed_write_leaves_the_old_file_and_nothing_else():
    def write_half():
        with atomic_write(PATH) as file:
            file.write(b"new")
            raise OSError("disk full")

    PATH.write_text("old")
    with pytest.raises(OSError, match="disk full"):
        write_half()
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_objects_are_neither_pickled_nor_unpickled():
    objects = np.array([{}], object)
    with pytest.raises(ValueError, match="allow_pickle"):
        write_archive(PATH, {"a": objects}, 1)
    with zipfile.ZipFile(PATH, "w") as archive:
        with archive.open("0.npy", "w") as member:
            np.save(member, objects)
        archive.writestr("state.json", '{"formatVersion": 1, "a": {"$array": "0.npy"}}')
    with pytest.raises(DamagedFile, match="allow_pickle"):
        read_archive(PATH, 1)


def test_damage_anywhere_is_reported_or_harmless():
    write_archive(PATH, {"a": np.arange(3)}, 1)
    whole = PATH.read_bytes()
    for index, byte in enumerate(whole):
        PATH.write_bytes(whole[:index])
        with pytest.raises(DamagedFile):
            read_archive(PATH, 1)
        for flip in (1, 8, 14):  # the last two can name a compression method
            PATH.write_bytes(whole[:index] + bytes([byte ^ flip]) + whole[index + 1 :])
            try:
                assert read_archive(PATH, 1)["a"].tolist() == [0, 1, 2]
            except DamagedFile:
                continue


def test_a_newer_version_is_refused_and_not_taken_for_damage():
    write_json(PATH, {"formatVersion": 2})
    with pytest.raises(ConfigError, match=r"version 2.*Upgrade") as caught:
        read_json(PATH, 1)
    assert not isinstance(caught.value, DamagedFile)


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"formatVersion": "1"}'])
def test_json_without_a_version_is_damaged(text):
    PATH.write_text(text)
    with pytest.raises(DamagedFile):
        read_json(PATH, 1)
