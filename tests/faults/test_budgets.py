"""Memory and disk."""

import os
import re
import shlex
from pathlib import Path

import pytest

from rlpipe.core.machine import memory_left, usable_cores
from support.commands import refusal
from support.processes import shell
from support.training import Recorder, outcome, signal_at, tiny, train

UNLIMITED_V1 = 9223372036854771712


def test_a_buffer_just_beyond_the_memory_is_refused_with_its_size():
    capacity = int(memory_left() * 1.1) // 28
    message = refusal("train", *tiny(f"replay.capacity={capacity}"))
    assert re.search(r"it needs [\d.]+ [GT]B, at 28 bytes a transition, and .* is left", message)


def test_an_address_space_limit_counts():
    done = shell(f"ulimit -v 3000000; rlpipe train {shlex.join(tiny('replay.capacity=1.2e8'))}")
    assert (done.returncode, "it needs 3.4 GB" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("listing", "limits"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 5000}),
        ("0::/", {"memory.max": 5000}),
        (
            "5:cpu:/other\n4:memory:/job/step\n0::/",
            {
                "memory/job/step/memory.limit_in_bytes": UNLIMITED_V1,
                "memory/job/memory.limit_in_bytes": 5000,
                "memory/other/memory.limit_in_bytes": 1,
            },
        ),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": 5000}),
    ],
)
def test_the_tightest_cgroup_limit_counts(listing, limits):
    make_cgroups(listing, limits)
    assert memory_left(Path()) == max(5000 - os.sysconf("SC_PAGE_SIZE"), 0)


@pytest.mark.parametrize(
    ("listing", "limits", "is_limited"),
    [
        ("0::/job/step", {"job/step/cpu.max": "max 100000", "job/cpu.max": "50000 100000"}, True),
        ("0::/job", {"job/cpu.max": "max 100000"}, False),
        ("5:cpu:/", {"cpu/cpu.cfs_quota_us": 100000, "cpu/cpu.cfs_period_us": 100000}, True),
        ("5:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, False),
    ],
)
def test_a_cgroups_quota_limits_the_cores(listing, limits, is_limited):
    make_cgroups(listing, limits)
    assert usable_cores(Path()) == (1 if is_limited else len(os.sched_getaffinity(0)))


def make_cgroups(listing, limits):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in {**files, "proc/self/cgroup": listing, "proc/self/statm": "9 1"}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{content}\n")


def stored_bytes(*overrides):
    """The size of the checkpoints and replay segments after each save."""
    sizes = []

    def measure(hook, event):
        if hook == "on_checkpoint":
            sizes.append(sum(path.stat().st_size for path in event.path.parents[1].rglob("*.npz")))

    train("eval.every=0", "checkpoint.every=100", *overrides, callbacks=[Recorder(measure)])
    return sizes


def test_what_is_written_does_not_depend_on_the_capacity():
    small, large = (stored_bytes("train.steps=300", f"replay.capacity={n}") for n in (300, 10**7))
    assert large == pytest.approx(small, rel=0.01)


def test_disk_use_levels_off_once_the_buffer_is_full():
    sizes = stored_bytes("train.steps=3000", "replay.capacity=500", "env.id=CartPole-v1")
    assert max(sizes) < 1.1 * sizes[7]


def test_a_large_save_is_split_into_segments(monkeypatch):
    straight = outcome(train())
    monkeypatch.setattr("rlpipe.store.checkpoints._SEGMENT_BYTES", 28 * 8)
    train("run.dir=run", callbacks=[signal_at(30)])
    assert len(list(Path("run/replay").iterdir())) == 4
    assert outcome(train("run.dir=run")) == straight
