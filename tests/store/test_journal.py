"""Reading a journal."""

import pytest

import rlpipe
from rlpipe.store.journal import read_records
from support.training import train


@pytest.mark.parametrize("about_bytes", [1, 90, 1000])
def test_a_journal_read_in_parts_is_the_whole(about_bytes):
    journal = train().run_dir / "metrics.jsonl"
    whole, end = read_records(journal)
    lines = journal.read_bytes().splitlines(keepends=True)

    def in_parts():
        records, before, offset = [], None, 0
        while offset != before:
            before, (part, offset) = offset, read_records(journal, offset, about_bytes)
            records += part
        return records, offset

    journal.write_bytes(b"".join([*lines, b"\0\n"]))
    assert in_parts() == (whole, end)
    for damage in (b"\0\n", b"\n", lines[1].replace(b"\n", b",") + lines[1]):
        journal.write_bytes(b"".join([*lines[:3], damage, *lines[3:]]))
        with pytest.raises(rlpipe.ConfigError, match="has a damaged line"):
            in_parts()
