"""What can be done with a run that exists: resume it, or sync it."""

import re
from collections.abc import Sequence

from rlpipe.config.foreign_code import foreign_code
from rlpipe.config.overrides import Override, lines, parse, quoted
from rlpipe.config.redaction import escape
from rlpipe.config.stored import stored_settings
from rlpipe.config.validate import KEYS, unknown_key
from rlpipe.core.errors import ConfigError
from rlpipe.core.interrupts import catching_signals
from rlpipe.core.result import TrainResult
from rlpipe.core.trees import is_under
from rlpipe.runner.invocation import train
from rlpipe.runner.locate import local_folder
from rlpipe.store.study_folder import run_or_study
from rlpipe.tracking.addresses import resolve_uri, sqlite_file
from rlpipe.tracking.tracker import Tracker


def resume(
    run: str, overrides: Sequence[str], trust_code: bool, command: Sequence[str]
) -> TrainResult:
    parsed = parse(overrides)
    if any(override.key_or_group == "run.dir" for override in parsed):
        raise ConfigError("run.dir: a run is resumed where it is. Move or copy its folder first.")
    folder = local_folder(run, given_uri(parsed))
    here = [f"run.dir={quoted(escape(str(folder.path)))}"]
    settings = stored_settings(folder.config, [*parsed, *parse(here)])
    uri = settings.config.tracking.uri
    if uri and not given_uri(parsed) and resolve_uri(uri) != uri:
        # A relative path meant the folder that the run was started from, which may not be this.
        used = resolve_uri(None, (folder.read_manifest() or {}).get("trackingUri"))
        if sqlite_file(used) and used != resolve_uri(uri):
            here.append(f"tracking.uri={quoted(escape(used))}")
            settings = stored_settings(folder.config, [*parsed, *parse(here)])
    check_trust_in_config(foreign_code(settings.config), parsed, trust_code)
    return train(settings, command, trust_code=trust_code)


def sync(run: str, overrides: Sequence[str]) -> bool:
    parsed = parse(overrides)
    allow_only(parsed, ("tracking.uri", "tracking.experiment"), "sync")
    given = {override.key_or_group: str(override.value()) for override in parsed}
    folder = run_or_study(run)
    if not folder.manifest.exists():
        folder = local_folder(run, given.get("tracking.uri"))
    with catching_signals() as interrupt, folder.locked():
        tracker = Tracker(folder, given.get("tracking.uri"), interrupt)
        manifest = folder.read_manifest()
        assert manifest
        tracking = manifest["tracking"]
        tracking["experiment"] = given.get("tracking.experiment", tracking["experiment"])
        folder.write_manifest({"tracking": tracking, "trackingUri": tracker.public_uri})
        return tracker.sync_stored()


def given_uri(overrides: Sequence[Override]) -> str | None:
    """The `tracking.uri` among the overrides, if there is one."""
    return next((str(o.value()) for o in overrides if o.key_or_group == "tracking.uri"), None)


def allow_only(overrides: Sequence[Override], allowed: Sequence[str], verb: str) -> None:
    for key in (override.key_or_group for override in overrides):
        if not is_under(key, *allowed):
            if not is_under(key, *KEYS):
                raise unknown_key(key)
            raise ConfigError(f"{key} has no effect on {verb}, which takes {', '.join(allowed)}.")


def check_trust_in_config(
    code: Sequence[str], overrides: Sequence[Override], trust_code: bool
) -> None:
    """Refuses to import what a stored config names, unless the overrides name it too."""
    typed = {word for line in lines(overrides) for word in re.findall(r"[\w.:/\-]+", line)}
    if not trust_code and (unknown := [name for name in code if name not in typed]):
        raise ConfigError(
            f"This run's config would import or run {', '.join(unknown)}. "
            "If you trust where it came from, add --trust-code."
        )
