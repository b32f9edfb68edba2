"""What can be done with a run that exists: resume it, gate it again, sync it."""

import logging
import re
from collections.abc import Sequence

from rlpipe.config.foreign_code import foreign_code
from rlpipe.config.overrides import Override, lines, parse, quoted
from rlpipe.config.schema import DEFAULTS
from rlpipe.config.settings import escape
from rlpipe.config.stored import require_credentials, stored_settings
from rlpipe.config.validate import KEYS, unknown_key
from rlpipe.config.wrappers import judged_with
from rlpipe.core.errors import ConfigError
from rlpipe.core.interrupts import catching_signals
from rlpipe.core.policy import TrustAll
from rlpipe.core.result import TrainResult
from rlpipe.core.trees import is_under
from rlpipe.policies.loading import on_backend
from rlpipe.runner.assembly import targets
from rlpipe.runner.assembly.backend import thread_limit
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.assembly.probing import probe_for_gate
from rlpipe.runner.gating import Gating, Judgement
from rlpipe.runner.invocation import train
from rlpipe.runner.locate import local_folder, readable_folder, require_policy, run_of
from rlpipe.runner.users_code import running_users_code
from rlpipe.store.study_folder import run_or_study
from rlpipe.tracking.addresses import resolve_uri, sqlite_file
from rlpipe.tracking.tracker import Tracker

_PLAYED_IN = ("env.kwargs", "env.wrappers", "env.step_limit")
_GATE_KEYS = (
    *("gate", "env.id", *_PLAYED_IN, "eval.env", "eval.deterministic"),
    *("seed", "backend", "threads", "tracking.uri"),
)

log = logging.getLogger(__name__)


def resume(
    run: str, overrides: Sequence[str], trust_code: bool, command: Sequence[str]
) -> TrainResult:
    parsed = parse(overrides)
    if any(override.key_or_group == "run.dir" for override in parsed):
        raise ConfigError("run.dir: a run is resumed where it is. Move or copy its folder first.")
    folder = local_folder(run, _tracking_uri(parsed))
    here = [f"run.dir={quoted(escape(str(folder.path)))}"]
    settings = stored_settings(folder.config, [*parsed, *parse(here)])
    uri = settings.config.tracking.uri
    if uri and not _tracking_uri(parsed) and resolve_uri(uri) != uri:
        # A relative path meant the folder that the run was started from, which may not be this.
        used = resolve_uri(None, (folder.read_manifest() or {}).get("trackingUri"))
        if sqlite_file(used) and used != resolve_uri(uri):
            here.append(f"tracking.uri={quoted(escape(used))}")
            settings = stored_settings(folder.config, [*parsed, *parse(here)])
    require_credentials(
        settings, "env", "eval", "gate", "callbacks", "agent", "replay", "extensions"
    )
    _check_trust(foreign_code(settings.config), parsed, trust_code)
    return train(settings, command, trust_code=trust_code)


def gate_again(run: str, overrides: Sequence[str], trust_code: bool) -> Judgement:
    """Gates a stored policy with other values, and leaves its run as it is."""
    parsed = parse(overrides)
    _allow_only(parsed, _GATE_KEYS, "eval")
    # The policy plays in `eval.env`, whose stored values would otherwise win over these.
    for override in parsed:
        if is_under(override.key_or_group, *_PLAYED_IN):
            override.key_or_group = f"eval.{override.key_or_group}"
    if trust_code:
        targets.search_working_folder()
    found = require_policy(run, uri := _tracking_uri(parsed), trust_code)
    with readable_folder(run_of(found.address, uri), uri) as folder:
        settings = stored_settings(folder.config, parsed)
        result, manifest = folder.read_result(), folder.read_manifest()
        is_final = run.startswith("models:") or (result and result.status == "finished")
        if manifest and not is_final:
            step = found.policy.step
            log.warning("The run has not finished. This is its policy from step %d.", step)
    config = settings.config
    own = config.eval.env
    inherited = [f"env.kwargs.{key}" for key in config.env.kwargs if key not in own.kwargs]
    inherited += ["env.wrappers"] if own.wrappers is None else []
    require_credentials(settings, "eval", "gate", *inherited)
    if code := foreign_code(config, training=False):
        _check_trust(code, parsed, trust_code)
        targets.search_working_folder()
    if not config.gate.episodes and any(o.key_or_group == "gate.episodes" for o in parsed):
        raise ConfigError("gate.episodes must be at least 2 here.")
    if config.seed is None:
        raise ConfigError("seed: give a number, so that the verdict can be repeated.")
    policy = on_backend(found.policy, None if config.backend == "auto" else config.backend)
    settings = settings.replace(
        {"gate.episodes": config.gate.episodes or DEFAULTS["gate"]["episodes"]}
    )
    trusted = TrustAll() if trust_code else foreign_code(config, training=False)
    with running_users_code() as (interrupt, cleanup), thread_limit(config.backend, config.threads):
        environments = Environments(settings.config, cleanup)
        probe_for_gate(environments)
        gating = Gating(settings, environments, policy, config.tracking.uri, trusted, interrupt)
        experience = found.experience
        if found.wrappers not in (None, judged_with(settings.public)):  # so on another scale
            experience = experience._replace(worst_return=None)
        return gating.run(policy, experience)


def sync(run: str, overrides: Sequence[str]) -> bool:
    parsed = parse(overrides)
    _allow_only(parsed, ("tracking.uri", "tracking.experiment"), "sync")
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
        result = folder.read_result()
        return tracker.sync(result, patient=True).synced if result else tracker.finish()


def _tracking_uri(overrides: Sequence[Override]) -> str | None:
    return next((str(o.value()) for o in overrides if o.key_or_group == "tracking.uri"), None)


def _allow_only(overrides: Sequence[Override], allowed: Sequence[str], verb: str) -> None:
    for key in (override.key_or_group for override in overrides):
        if not is_under(key, *allowed):
            if not is_under(key, *KEYS):
                raise unknown_key(key)
            raise ConfigError(f"{key} has no effect on {verb}, which takes {', '.join(allowed)}.")


def _check_trust(code: Sequence[str], overrides: Sequence[Override], trust_code: bool) -> None:
    typed = {word for line in lines(overrides) for word in re.findall(r"[\w.:/\-]+", line)}
    if not trust_code and (unknown := [name for name in code if name not in typed]):
        raise ConfigError(
            f"This run's config would import {', '.join(unknown)}. "
            "If you trust where it came from, add --trust-code."
        )
