"""All that commands have left in a folder and its MLflow store, without times and random names."""

import hashlib
import json
import re
import sqlite3
import zipfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

_IDS = re.compile(r"\b[0-9a-f]{32}\b")
_TIMES = re.compile(
    r'(?<="time": )\d+|(?<="createdAt": )\d+|(?<="totalTime": )[\d.e-]+|(?<="elapsed": )[\d.e-]+'
    r'|(?<="checksum": )\d+|(?<=utc_time_created: ).*|(?<= in )[\d.]+ s\b|(?<=uri: ).*'
)
# The second is what a kill leaves of an upload to a folder. MLflow never lists those.
_NO_CONTENT = re.compile(r".*\.lock|\.artifact\.uploading\..*|.*\.db")
_QUERIES = {
    "status": "SELECT run_uuid, 'status', status FROM runs",
    "param": "SELECT run_uuid, key, value FROM params",
    "tag": "SELECT run_uuid, key, value FROM tags WHERE key NOT LIKE '%checksum'",
    "latest": "SELECT run_uuid, key, step, value, is_nan FROM latest_metrics",
    "history": "SELECT run_uuid, key, step, value, is_nan FROM metrics ORDER BY step, timestamp",
    "version": "SELECT run_id, name, version, source, description FROM model_versions",
    "version's tag": "SELECT run_id, key, version, value FROM model_version_tags "
    "JOIN model_versions USING (name, version)",
    "alias": "SELECT run_id, alias, name, version FROM registered_model_aliases "
    "JOIN model_versions USING (name, version)",
}


def state_of(folder: Path) -> dict[str, Any]:
    state: dict[str, Any] = defaultdict(list)
    names: dict[str, str] = {}  # of MLflow's runs that are not deleted, by id
    if (store := folder / "mlflow.db").exists():
        with closing(sqlite3.connect(store)) as database:
            active = "SELECT run_uuid, name FROM runs WHERE lifecycle_stage = 'active'"
            names = dict(database.execute(active))
            for table, query in _QUERIES.items():
                for run, key, *row in database.execute(query):
                    if run in names:  # a doubled run doubles all its rows
                        state[f"MLflow {names[run]} {table} {key}"].append(_plain(str(row), names))
    for path in folder.rglob("*"):
        name = str(path.relative_to(folder))
        is_kept = all(own in names for own in _IDS.findall(name))
        if path.is_file() and is_kept and not _NO_CONTENT.fullmatch(path.name):
            try:
                content = _content(path, names)
            except (ValueError, zipfile.BadZipFile) as error:
                content = f"damaged: {error}"
            state[re.sub("tfevents.*", "", _plain(name, names))].append(content)
    return state


def differences(found: dict[str, Any], expected: dict[str, Any]) -> list[str]:
    """A line for each thing that differs, with the text around the first difference."""
    lines = []
    for key in sorted(found | expected):
        now, before = (str(own.get(key, "nothing")) for own in (found, expected))
        if now != before:
            at = next(i for i in range(len(now) + 1) if now[i : i + 1] != before[i : i + 1])
            near = slice(max(at - 60, 0), at + 90)
            lines.append(f"{key}: {now[near]}, and not {before[near]}")
    return lines


def _plain(text: str, names: dict[str, str]) -> str:
    return _IDS.sub(lambda match: names.get(match[0], "ID"), _TIMES.sub("TIME", text))


def _content(path: Path, names: dict[str, str]) -> Any:
    if "tfevents" in path.name:
        from rlpipe.trainers.script.scalars import ScalarReader

        return [(own.step, own.values) for own in ScalarReader(path.parent).read()]
    if path.name == "optuna.log":
        return _trials(path)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        members.pop("data", None)  # Stable-Baselines3's, which has the time
        text = members.pop("state.json", b"").decode()
        text = re.sub(r'"has_continued": \w+', "", text)  # a loop's note that it was resumed
        return _plain(text, names), _digest(b"".join(members.values()))
    if path.suffix in (".png", ".gif", ".onnx", ".npz", ".zip", ".pkl", ".pyc"):
        return _digest(path.read_bytes())
    text = path.read_text(errors="backslashreplace")
    if path.name in ("run.json", "study.json"):
        # An earlier attempt's keys stay in it, and its fields are in the order of their arrival.
        manifest = {k: x for k, x in json.loads(text).items() if k != "replacedKeys" and x}
        text = json.dumps(manifest, sort_keys=True)
    return _plain(text, names)


def _trials(journal: Path) -> list[Any]:
    from optuna.storages import JournalStorage
    from optuna.storages.journal import JournalFileBackend

    from rlpipe.tuning.standings import RUN_SECONDS

    storage = JournalStorage(JournalFileBackend(str(journal)))
    return [
        (
            *(own.number, own.state.name, own.params, own.value, own.intermediate_values),
            sorted((key, x) for key, x in own.user_attrs.items() if key != RUN_SECONDS),
        )
        for study in storage.get_all_studies()
        for own in storage.get_all_trials(study._study_id)
    ]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
