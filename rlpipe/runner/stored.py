"""What can be done with a run that exists: resume it, or sync it."""

from collections.abc import Sequence

from rlpipe.config.foreign_code import foreign_code
from rlpipe.config.overrides import literal, parse
from rlpipe.config.stored import stored_settings
from rlpipe.core.errors import ConfigError
from rlpipe.core.interrupts import catching_signals
from rlpipe.core.result import TrainResult
from rlpipe.runner.invocation import train
from rlpipe.runner.locate import local_folder
from rlpipe.runner.stored_overrides import allow_only, check_trust_in_config, given_text
from rlpipe.store.study_folder import run_or_study
from rlpipe.tracking.addresses import resolve_uri, stored_uri
from rlpipe.tracking.tracker import Tracker


def resume(
    run: str, overrides: Sequence[str], trust_code: bool, command: Sequence[str]
) -> TrainResult:
    parsed = parse(overrides)
    if any(override.key_or_group == "run.dir" for override in parsed):
        raise ConfigError("run.dir: a run is resumed where it is. Move or copy its folder first.")
    given_uri = given_text(parsed, "tracking.uri")
    folder = local_folder(run, given_uri)
    here = [f"run.dir={literal(str(folder.path))}"]
    settings = stored_settings(folder.config, [*parsed, *parse(here)])
    if (uri := settings.config.tracking.uri) and not given_uri:
        meant = stored_uri(uri, (folder.read_manifest() or {}).get("trackingUri"))
        if meant not in (uri, resolve_uri(uri)):
            here.append(f"tracking.uri={literal(meant)}")
            settings = stored_settings(folder.config, [*parsed, *parse(here)])
    check_trust_in_config(foreign_code(settings.config), parsed, trust_code)
    return train(settings, command, trust_code=trust_code)


def sync(run: str, overrides: Sequence[str]) -> bool:
    parsed = parse(overrides)
    allow_only(parsed, ("tracking.uri", "tracking.experiment"), "sync")
    uri, experiment = given_text(parsed, "tracking.uri"), given_text(parsed, "tracking.experiment")
    folder = run_or_study(run)
    if not folder.manifest.exists():
        folder = local_folder(run, uri)
    with catching_signals() as interrupt, folder.locked():
        tracker = Tracker(folder, uri, interrupt)
        manifest = folder.read_manifest()
        assert manifest
        tracking = manifest["tracking"]
        tracking["experiment"] = experiment or tracking["experiment"]
        folder.write_manifest({"tracking": tracking, "trackingUri": tracker.public_uri})
        return tracker.sync_stored()
