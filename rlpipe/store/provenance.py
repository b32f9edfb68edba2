"""Records what is needed to reproduce a run: command, git commit, versions and platform."""

import hashlib
import inspect
import pkgutil
import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

_LIBRARIES = (
    "rlpipe",
    "torch",
    "numba",
    "numpy",
    "scipy",
    "gymnasium",
    "hydra-core",
    "mlflow",
)


@cache  # a sweep's worker starts many runs with one command
def provenance(command: str) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return {"command": command, "git": _git(), "version": versions, "platform": platform.platform()}


def source_digest(code: type | str) -> str | None:
    """The SHA-256 of the file that defines a class, or what has that name, if there is one."""
    with suppress(OSError, TypeError, ImportError, AttributeError, ValueError):
        defined = pkgutil.resolve_name(code) if isinstance(code, str) else code
        source = Path(inspect.getfile(defined)).read_bytes()
        return hashlib.sha256(source).hexdigest()
    return None


def _git() -> dict[str, Any]:
    """The commit and dirty flag of the repository around the working folder, if there is one."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=64", "--exclude=*"]
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=10)
        commit, _, dirty = done.stdout.strip().partition("-")
        return {"commit": commit, "dirty": bool(dirty)}
    return {}
