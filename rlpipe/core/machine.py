"""How much memory and how many cores this process may use."""

import math
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def memory_left(root: Path = Path("/")) -> int:
    """The bytes that this process may still allocate, within physical memory and its limits.

    Other processes' memory is ignored, so that a config is not refused only some of the time.
    """
    page = os.sysconf("SC_PAGE_SIZE")
    limit = page * os.sysconf("SC_PHYS_PAGES")
    for folder, version in _cgroups(root, "memory"):
        with suppress(OSError, ValueError):  # no limit is written as "max"
            file = "memory.max" if version == 2 else "memory.limit_in_bytes"
            limit = min(limit, int((folder / file).read_text()))
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]  # ulimit -v
    if address_space == resource.RLIM_INFINITY:
        address_space = sys.maxsize
    mapped = resident = 0
    with suppress(OSError):
        mapped, resident = map(int, (root / "proc/self/statm").read_text().split()[:2])
    return max(min(limit - page * resident, address_space - page * mapped), 0)


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that this process may use, within its CPU affinity and cgroup quota."""
    # A container sees all of its host's cores, whatever its quota.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for folder, version in _cgroups(root, "cpu"):
        files = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):  # no limit is written as "max", or as -1
            quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def _cgroups(root: Path, controller: str) -> Iterator[tuple[Path, int]]:
    """The cgroup folders that limit this process, each with its cgroup version."""
    # Parents count too: containers, systemd and Slurm often limit a group above our own.
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = PurePosixPath(name.lstrip("/"))
            for folder in (group, *group.parents):
                yield root / "sys/fs/cgroup" / controllers / folder, 1 if controllers else 2
