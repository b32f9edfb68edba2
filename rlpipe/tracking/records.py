"""Finds or creates a folder's MLflow experiment and run, and formats its params and tags."""

import getpass
import os
import re
import zlib
from contextlib import suppress
from functools import cache
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Param, Run, RunTag
from mlflow.exceptions import MlflowException

from rlpipe.core.errors import ConfigError
from rlpipe.core.files import write_json
from rlpipe.core.secrets import scrub
from rlpipe.core.text import as_code, shorten
from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking import store, views
from rlpipe.tracking.addresses import LINK_VERSION, sqlite_file

KEY_TAG = "rlpipe.run_key"
FOLDER_TAG = "rlpipe.run_dir"
_NAME_TAG = "rlpipe.name"  # the name that rlpipe last gave the run
_NOTE, _NOTE_CHECKSUM = "mlflow.note.content", "mlflow.note.rlpipe_checksum"
_PARAM_LIMIT, _TAG_LIMIT, _NOTE_LIMIT = 6000, 5000, 4000
_OWN_LINES = re.compile(r"\[Table of results\]\(.*`(\n\*\*.*`)*")


def experiment_id(client: MlflowClient, name: str) -> str:
    """The id of the experiment `name`, which is created if it does not exist."""
    if client.get_experiment_by_name(name) is None:
        file = sqlite_file(client.tracking_uri)
        # A server places artifacts itself. MLflow's default would follow the working folder.
        artifacts = (file.parent / "mlruns").as_uri() if file else None
        try:
            kind = "mlflow.experimentKind", "custom_model_development"
            client.create_experiment(name, artifacts, dict([kind, views.runs_view_tag()]))
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
    experiment = client.get_experiment_by_name(name)
    assert experiment
    if experiment.lifecycle_stage != "active":
        raise ConfigError(
            f"the experiment {name} is deleted. Give `sync` another with tracking.experiment=NAME, "
            "or set MLFLOW_TRACKING_URI to the store and run "
            f"`mlflow experiments restore -x {experiment.experiment_id}`"
        )
    return str(experiment.experiment_id)


def link_run(folder: RunFolder, client: MlflowClient) -> tuple[Run, dict[str, Any]]:
    """Finds or creates the folder's MLflow run, and returns it and the manifest.

    The run is found by a tag that it is created with, so a kill cannot leave an orphan.
    """
    manifest = folder.read_manifest()
    assert manifest
    tracking, run_key = manifest["tracking"], manifest["key"]
    experiment = experiment_id(client, tracking["experiment"])
    for replaced in manifest.get("replacedKeys", ()):  # attempts from before it started again
        for earlier in _with_key(client, experiment, replaced):
            with store.unless_forbidden():
                client.set_terminated(earlier.info.run_id, "KILLED")
                client.delete_run(earlier.info.run_id)
    if found := _with_key(client, experiment, run_key):
        run = found[0]
    else:
        with store.without_retries():
            own = {KEY_TAG: run_key, "mlflow.user": user_name()}
            run = client.create_run(experiment, manifest.get("createdAt"), own, tracking["name"])
    link = {
        "formatVersion": LINK_VERSION,
        "uri": scrub(client.tracking_uri),
        "experiment": tracking["experiment"],
        "experimentId": experiment,
        "key": run_key,
        "runId": run.info.run_id,
    }
    write_json(folder.mlflow_link, link)
    named = run.data.tags.get(_NAME_TAG)
    if named != tracking["name"]:
        # A name that it was given in the UI gives way only to a new `run.name`.
        if named == run.info.run_name or (named and tracking.get("isOwnName", True)):
            client.update_run(run.info.run_id, name=tracking["name"])
        client.set_tag(run.info.run_id, _NAME_TAG, tracking["name"])
    return run, manifest


def keep_duration_current(client: MlflowClient, run: Run) -> None:
    """For a run that is going on again. MLflow cannot clear its end time, so that is moved on."""
    if run.info.end_time:
        client.set_terminated(run.info.run_id, "RUNNING")


def user_name() -> str:
    """The login at a server with passwords, or else the one on this machine."""
    with suppress(KeyError, OSError):  # a container's user may have no name
        return os.environ.get("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
    return "unknown"


def _with_key(client: MlflowClient, experiment: str, run_key: str) -> list[Run]:
    return client.search_runs([experiment], f"tags.`{KEY_TAG}` = '{run_key}'", max_results=1)


def params(values: dict[str, Any]) -> list[Param]:
    """`values` as params within MLflow's limits, since one refused param loses the whole batch."""
    return [Param(key(name), str(value)[:_PARAM_LIMIT]) for name, value in values.items()]


def tags(values: dict[str, Any]) -> list[RunTag]:
    present = {name: value for name, value in values.items() if value is not None}
    return [RunTag(key(name), str(value)[:_TAG_LIMIT]) for name, value in present.items()]


def describe(client: MlflowClient, run_id: str, rows: dict[str, str], table: str) -> None:
    """Sets rlpipe's lines of the description, unless a person has edited them. `table` is a link.

    What a person has written above or below them is kept.
    """
    # The UI shows five lines until it is asked for more, so the link gets none of its own.
    lines = [f"**{label}** {as_code(shorten(text, 500))}" for label, text in rows.items()]
    lines[0] = f"[Table of results]({table}) · {lines[0]}"
    while len(own := "\n".join(lines)) > _NOTE_LIMIT and lines[1:]:
        lines.pop()
    known = client.get_run(run_id).data.tags
    note, checksum = known.get(_NOTE), known.get(_NOTE_CHECKSUM)
    if note is None or _checksum(note) == checksum:
        note = own
    elif (before := _OWN_LINES.search(note)) and _checksum(before[0]) == checksum:
        note = note.replace(before[0], own, 1)
    else:
        return
    client.log_batch(run_id, tags=[RunTag(_NOTE, note), RunTag(_NOTE_CHECKSUM, _checksum(own))])


def _checksum(text: str) -> str:
    return str(zlib.crc32(text.encode()))


@cache
def key(name: str) -> str:
    """A key that MLflow accepts. An altered key gets a checksum, so that two cannot collide."""
    safe = re.sub(r"[^\w\-./ ]|^[./]+|(?<=/)[./]|/$|^$", "_", name[:250])
    checksum = zlib.crc32(name.encode(errors="replace"))
    return safe if safe == name else f"{safe[:240]}-{checksum:08x}"
