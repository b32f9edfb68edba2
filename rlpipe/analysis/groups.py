"""Reads groups of runs from folders, or from MLflow experiments."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from rlpipe.config.overrides import respell_key
from rlpipe.config.schema import GROUPS
from rlpipe.config.stored_values import with_every_key
from rlpipe.config.unused_keys import unused
from rlpipe.core.errors import ConfigError, DamagedFile, nearest
from rlpipe.core.files import read_json
from rlpipe.core.result import RESULT_VERSION
from rlpipe.core.trees import flatten, is_under
from rlpipe.evaluation.criterion import RETURN
from rlpipe.store.journal import read_series
from rlpipe.store.run_folder import RunFolder
from rlpipe.store.study_folder import StudyFolder
from rlpipe.tracking.addresses import resolve_uri


@dataclass(frozen=True)
class Run:
    name: str
    config: dict[str, str]  # as text, which is all that MLflow keeps
    status: str
    gate_means: dict[str, float]  # of the return, and of each task metric that every episode had
    weights: str | None  # the hash of the weights
    series: Callable[[str], list[tuple[int, float]]]  # a metric, by step
    training_score: float | None = None
    score: float | None = None  # of what is compared, and negated if lower is better

    @property
    def env(self) -> str:
        return self.config["env.id"].rpartition(":")[2]


class Group(NamedTuple):
    name: str
    runs: list[Run]


def load(name: str, uri: str | None) -> Group:
    if (path := Path(name).expanduser()).is_dir():
        if StudyFolder(path).manifest.exists():
            raise ConfigError(
                f"{name} is a sweep. Train its winner with several seeds, and compare those."
            )
        runs = [_from_folder(folder) for folder in run_folders(path)]
    else:
        runs = _from_mlflow(name, uri)
    if not runs:
        raise ConfigError(f"{name} holds no runs.")
    return Group(name, [replace(run, config=_as_stored_today(run.config)) for run in runs])


def _as_stored_today(texts: dict[str, str]) -> dict[str, str]:
    """The keys that the same run would store now, so that its release makes no difference."""
    if not texts:
        return {}
    values = with_every_key(texts)
    ignored = unused({k: _literal(v) if is_under(k, "agent") else v for k, v in values.items()})
    return {
        key: str(value)
        for key, value in values.items()
        if key not in ignored and (key in texts or not is_under(key, "extensions"))
    }


def _literal(text: Any) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text


def split(groups: Sequence[Group], key: str) -> list[Group]:
    """Splits each group by the value that its runs have for the config key `key`."""
    key = respell_key(key)
    stored = f"{key}.name" if key in GROUPS else key
    known = {known for group in groups for run in group.runs for known in run.config}
    if stored not in known:
        hint = f" Did you mean {meant}?" if (meant := nearest(key, known, 0.8)) else ""
        raise ConfigError(f"--by: no run has the key {key}.{hint}")
    parts: dict[str, list[Run]] = {}
    for name, runs in groups:
        for run in sorted(runs, key=lambda run: not run.config):
            if not run.config and parts:  # unreadable: kept only to be listed as left out
                next(reversed(parts.values())).append(run)
                continue
            prefix = f"{name}: " if len(groups) > 1 else ""
            label = f"{prefix}{key}={run.config.get(stored, 'unset')}"
            parts.setdefault(label, []).append(run)
    return [Group(*part) for part in parts.items()]


def run_folders(path: Path) -> Iterator[Path]:
    """The runs at or below `path`, except for those of sweeps."""
    folder = RunFolder(path)
    if folder.manifest.exists() or (folder.result.exists() and folder.config.exists()):
        yield path
    elif not StudyFolder(path).manifest.exists():
        for child in sorted(path.iterdir()):
            if child.is_dir() and not path.resolve().is_relative_to(child.resolve()):
                yield from run_folders(child)


def _from_folder(path: Path) -> Run:
    folder = RunFolder(path)
    series = partial(read_series, folder.journal)
    texts: dict[str, str] = {}
    try:
        config = flatten(yaml.load(folder.config.read_bytes(), yaml.CSafeLoader))
        texts = {key: str(value) for key, value in config.items()}
        result: dict[str, Any] = {"status": "unfinished"}
        if folder.result.exists():
            result = read_json(folder.result, RESULT_VERSION)
        texts |= {"env.id": texts["env.id"], "seed": str(result.get("seed", config.get("seed")))}
        means = _gate_means(result["gate"]) if "gate" in result else {}
        weights, trained = result.get("weightsSha256"), result.get("trainingScore")
        return Run(str(path), texts, result["status"], means, weights, series, trained)
    except (OSError, yaml.YAMLError, DamagedFile, AttributeError, KeyError, TypeError):
        return Run(str(path), texts, "damaged", {}, None, series)


def _gate_means(gate: dict[str, Any]) -> dict[str, float]:
    whole = {name: own for name, own in gate.get("metrics", {}).items() if own["lower"] is not None}
    return {name: float(own["mean"]) for name, own in (whole | {RETURN: gate}).items()}


def _from_mlflow(experiment: str, uri: str | None) -> list[Run]:
    from rlpipe.tracking import queries  # imports MLflow

    return [Run(*fields) for fields in queries.experiment_runs(resolve_uri(uri), experiment)]
