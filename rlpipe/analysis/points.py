"""Every logged point of some runs, as one table."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas

from rlpipe.analysis.groups import run_folders
from rlpipe.core.errors import ConfigError
from rlpipe.store.journal import read_records
from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking.addresses import is_run_id, resolve_uri

Point = tuple[str, int, str, float]
_COLUMNS = {"run": "str", "step": "int64", "key": "str", "value": "float64"}


def table(names: Sequence[str], uri: str | None) -> pandas.DataFrame:
    if not names:
        raise ConfigError("Name the runs whose metrics to load.")
    points = [point for name in names for point in _points(name, uri)]
    return pandas.DataFrame(points, columns=list(_COLUMNS)).astype(_COLUMNS)


def _points(name: str, uri: str | None) -> Iterator[Point]:
    if (path := Path(name).expanduser()).is_dir():
        if not (folders := list(run_folders(path))):
            raise ConfigError(f"{name} holds no runs. A sweep's are in its folder `trials`.")
        for folder in folders:
            yield from _in_folder(folder)
    elif is_run_id(name):
        from rlpipe.tracking import queries  # imports MLflow

        yield from ((name, *point) for point in queries.all_points(resolve_uri(uri), name))
    else:
        raise ConfigError(f"{name} is neither a folder nor an MLflow run id.")


def _in_folder(path: Path) -> Iterator[Point]:
    folder, name = RunFolder(path), str(path)
    for record in read_records(folder.journal)[0]:
        yield from ((name, record["step"], key, x) for key, x in record["metrics"].items())
    if (result := folder.read_result()) and result.status != "interrupted":
        step = result.total_transitions
        yield from ((name, step, *point) for point in result.final_metrics().items())
