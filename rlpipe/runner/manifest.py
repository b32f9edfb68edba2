"""Writes the two files that say what a run is: `run.json` and `config.yaml`."""

import shlex
from collections.abc import Sequence
from contextlib import chdir
from typing import Any

from rlpipe.config.run_names import name_to_store
from rlpipe.config.stored_values import record_origin, with_todays_keys
from rlpipe.config.user_files import read_plain
from rlpipe.core.disk import write_text
from rlpipe.core.errors import ConfigError
from rlpipe.core.secrets import scrub_message
from rlpipe.core.trees import flatten
from rlpipe.runner import continuation
from rlpipe.runner.assembly import probing
from rlpipe.runner.preparation import Prepared
from rlpipe.store.provenance import provenance


def write_manifest_and_config(run: Prepared, command: Sequence[str]) -> None:
    settings, config, folder = run.settings, run.settings.config, run.folder
    manifest = folder.read_manifest() or {}
    naming = name_to_store(settings, manifest, vars(run.budget))
    fields: dict[str, Any] = {
        "seed": config.seed,
        "backend": config.backend,
        "device": config.device,
        "trainer": config.trainer.name,
        "algorithm": run.algorithm,
        "metric": config.eval.metric,
        "backendReason": run.training.backend_reason,
        "budget": vars(run.budget),
        "tracking": {"experiment": run.experiment, **naming},
        **record_origin(settings.origin, manifest),
    }
    if run.code.target:
        fields["targetSource"] = run.code.target
    if run.tracker:
        fields["trackingUri"] = run.tracker.public_uri
    if not manifest:
        fields |= _written_once(run, command)
    folder.write_manifest(fields)
    write_text(folder.config, settings.to_yaml())


def is_stored_config(run: Prepared) -> bool:
    """Whether `config.yaml` has this command's values, wherever the run and its store now are."""
    try:
        trees = read_plain(run.folder.config)[1], run.settings.in_use()
    except ConfigError:  # it is missing or damaged
        return False
    places = dict.fromkeys(["run.dir", "tracking.uri"])
    stored, given = (with_todays_keys(flatten(tree)) | places for tree in trees)
    return stored == given


def _written_once(run: Prepared, command: Sequence[str]) -> dict[str, Any]:
    """The fields that describe how the run began, and that later commands are checked against."""
    with chdir(run.environments.home):
        began_with = provenance(shlex.join(map(scrub_message, command)))
    return {
        "provenance": began_with,
        "startedIn": str(run.environments.home),
        "envTraits": probing.traits_to_store(run.environments),
        **run.code.environment,
        **({"auto": run.settings.auto} if run.settings.auto else {}),
        "fixed": continuation.fixed_values(run.settings),
    }
