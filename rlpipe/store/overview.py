"""A run or sweep at a glance. It is read quickly, without changing or trusting any file."""

import json
import math
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

from rlpipe.core.errors import ConfigError, DamagedFile
from rlpipe.core.files import check_version
from rlpipe.core.result import RESULT_VERSION, Status
from rlpipe.core.text import camel_case
from rlpipe.store.finding import Found, find_folders
from rlpipe.store.result_file import read_without_episodes
from rlpipe.store.run_folder import RUN_VERSION, RunFolder
from rlpipe.store.study_folder import SWEEP_VERSION, StudyFolder

_TAIL_BYTES = 16_384


@dataclass(frozen=True, kw_only=True)
class Overview:
    dir: Path
    kind: str  # `run` or `sweep`
    status: str = "unreadable"  # or the result's, `running` or `killed`
    steps: int | None = None
    verdict: str | None = None
    score: float | None = None
    metric: str = "return"  # what the score is a mean of
    training_score: float | None = None  # of a script or its sweep, if no policy was played
    synced: bool | None = None  # as in `result.json`, so true if tracking is off. None: not known
    tracked: bool | None = None
    began: datetime | None = None
    agent: str | None = None
    env: str | None = None
    seed: int | None = None
    trials: int | None = None
    cleaned: bool = False
    problem: str | None = None  # why it is unreadable

    def to_json(self) -> dict[str, Any]:
        began = self.began and self.began.isoformat(timespec="seconds")
        fields = {camel_case(name): value for name, value in vars(self).items()}
        return fields | {"dir": os.path.realpath(self.dir), "began": began}


def overviews(root: Path) -> list[Overview]:
    """Every run and sweep at or under `root`, oldest first."""
    found = map(overview, find_folders(root))
    return sorted(found, key=lambda own: (own.began.timestamp() if own.began else 0, own.dir))


def overview(found: Found) -> Overview:
    folder = found.folder
    known = Overview(dir=found.path, kind=folder.KIND)
    try:
        manifest = _read(folder.manifest, RUN_VERSION)
        known = _with_manifest(known, folder, manifest)
        if isinstance(folder, StudyFolder):
            return _with_sweep_outcome(known, folder)
        return _with_run_outcome(known, folder)
    except (ConfigError, OSError) as error:
        return replace(known, synced=None, problem=str(error))


def _with_manifest(known: Overview, folder: RunFolder, manifest: dict[str, Any]) -> Overview:
    fixed, definition = manifest.get("fixed"), manifest.get("definition")
    is_tracked = "trackingUri" in manifest
    return replace(
        known,
        metric=_get(manifest, str, "metric") or "return",
        tracked=is_tracked,
        synced=not is_tracked,
        began=_local_time(_get(manifest, int, "createdAt")),
        agent=_get(manifest, str, "algorithm")
        or _get(fixed, str, "agent.name")
        or _get(definition, str, "base.agent.name")
        or _get(definition, str, "base.trainer.name"),
        env=_get(fixed, str, "env.id") or _get(definition, str, "base.env.id"),
        seed=_get(manifest, int, "seed"),
        cleaned=folder.cleaned_mark.exists(),
    )


def _with_run_outcome(known: Overview, folder: RunFolder) -> Overview:
    if folder.is_in_use():  # any result is from before it was extended or gated again
        return replace(known, status="running", steps=_steps_so_far(folder))
    try:
        result = _read(folder.result, RESULT_VERSION)
    except FileNotFoundError:
        if known.cleaned:
            raise DamagedFile(f"{folder.result} is missing.") from None
        status = "running" if folder.is_in_use() else "killed"  # it may have started just now
        return replace(known, status=status, steps=_steps_so_far(folder))
    if result.get("status") not in get_args(Status):
        raise DamagedFile(f"{folder.result} has no status that this rlpipe knows.")
    scored = ("gate",) if known.metric == "return" else ("gate", "metrics", known.metric)
    is_partial = known.metric != "return" and _number(result, *scored, "lower") is None
    synced = _get(result, bool, "synced")
    return replace(
        known,
        status=result["status"],
        steps=_get(result, int, "totalTransitions"),
        verdict=_get(result, str, "gate", "verdict"),
        score=None if is_partial else _number(result, *scored, "mean"),
        training_score=None if "gate" in result else _number(result, "trainingScore"),
        synced=synced,
        tracked=not synced or result.get("runId") is not None,
    )


def _with_sweep_outcome(known: Overview, folder: StudyFolder) -> Overview:
    was_in_use = folder.is_in_use()
    report = _read(folder.report, SWEEP_VERSION) if folder.report.exists() else {}
    status = _get(report, str, "status") or "running"
    if was_in_use or status == "running":
        status = "running" if was_in_use or folder.is_in_use() else "killed"
    score = _number(report, "best", "confirmedScore")  # the score in tuning flatters the winner
    is_from_training = report.get("scoredBy") == "training"
    return replace(
        known,
        status=status,
        verdict=_get(report, str, "best", "againstBaseline"),
        score=None if is_from_training else score,
        training_score=score if is_from_training else None,
        metric=_what_a_sweep_scores(report),
        synced=None if known.tracked else True,  # a sweep keeps no record of it
        trials=len(_get(report, list, "trials") or ()),
    )


def _steps_so_far(folder: RunFolder) -> int:
    """The latest step in the journal's last lines, or in a checkpoint's name."""
    steps = [0, *folder.step_checkpoints().values()]
    with suppress(OSError):
        if folder.journal.is_file():
            with folder.journal.open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
                lines = file.read().splitlines()
            for line in lines[-3:]:  # the last may be torn
                with suppress(ValueError, RecursionError):
                    steps.append(_get(json.loads(line), int, "step") or 0)
    return max(steps)


def _read(path: Path, version: int) -> dict[str, Any]:
    """A JSON file without its lists of episodes, which would take most of the time to parse."""
    if path.exists() and not path.is_file():  # reading a named pipe would never end
        raise DamagedFile(f"{path} is not a file.")
    content: dict[str, Any] = read_without_episodes(path)
    check_version(path, content, version)
    return content


def _get(tree: Any, kind: type, *keys: str) -> Any:
    """The value under `keys`, or None if there is none of that type."""
    for key in keys:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree if type(tree) is kind else None


def _number(tree: Any, *keys: str) -> float | None:
    with suppress(TypeError, OverflowError):
        value = _get(tree, float, *keys)
        value = float(_get(tree, int, *keys)) if value is None else value
        return value if math.isfinite(value) else None
    return None


def _local_time(milliseconds: int | None) -> datetime | None:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(milliseconds / 1000).astimezone() if milliseconds else None
    return None


def _what_a_sweep_scores(report: dict[str, Any]) -> str:
    objective, metric = (_get(report, str, key) or "return" for key in ("objective", "metric"))
    return metric if objective == "return" else objective
