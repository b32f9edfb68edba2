"""How much memory this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def memory_left(root: Path = Path("/")) -> int:
    """Bytes. What other processes hold is left out, so that a refusal does not come and go."""
    page = os.sysconf("SC_PAGE_SIZE")
    limit = min([page * os.sysconf("SC_PHYS_PAGES"), *_cgroup_limits(root)])
    with suppress(OSError):
        limit -= page * int((root / "proc/self/statm").read_text().split()[1])
    return max(limit, 0)


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Containers, systemd and Slurm set these, often on a group above the process's own."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        file = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1, or 2
        group = PurePosixPath(name.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # no limit is written as "max"
                yield int((root / "sys/fs/cgroup" / controllers / folder / file).read_text())


def in_words(size: float) -> str:
    for unit in ("kB", "MB", "GB", "TB"):
        size /= 1000
        if size < 1000 or unit == "TB":
            break
    return f"{size:,.1f} {unit}"
