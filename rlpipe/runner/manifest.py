"""Writes the two files that say what a run is: `run.json` and `config.yaml`."""

import shlex
from collections.abc import Sequence
from contextlib import chdir
from typing import Any

from rlpipe.config.run_names import name_to_store
from rlpipe.config.stored_values import record_origin
from rlpipe.core.disk import write_text
from rlpipe.core.secrets import scrub_message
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
