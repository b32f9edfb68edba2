"""Registers a run's policy and gives it the alias, unless its baseline has been replaced."""

from typing import TYPE_CHECKING, Any

from rlpipe.config.schema import Config
from rlpipe.console.summary import outcome_rows, verdict_by_test
from rlpipe.core.errors import CannotWrite, ConfigError
from rlpipe.core.policy import Policy
from rlpipe.core.result import Published, TrainResult
from rlpipe.core.secrets import scrub, scrub_message
from rlpipe.core.text import as_code
from rlpipe.evaluation.notes import BEST_ACTIONS_FAIL
from rlpipe.runner.continuation import resume_command
from rlpipe.runner.locate import find_policy_file
from rlpipe.store.policy_file import read_policy_file
from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking.addresses import registry_uri

if TYPE_CHECKING:
    from rlpipe.tracking.registry import Registry


def refuse_untested_takeover(config: Config, uri: str) -> None:
    """Refuses to replace a model while the baseline is missing, since its name may be a typo."""
    name, alias = config.publish.model_name, config.publish.alias
    if config.gate.baseline == f"models:/{name}@{alias}":  # another job has just set it
        return
    if name and (holder := find_policy_file(f"models:/{name}@{alias}", uri)):
        raise ConfigError(
            f"gate.baseline: {config.gate.baseline} was not found, so this run would take "
            f"the alias from {holder[1]} untested. Did you mean models:/{name}@{alias}?"
        )


def published_before(config: Config, result: TrainResult, uri: str) -> Published | None:
    """This policy's earlier publication, if any. A repeat must not take the alias back."""
    folder = RunFolder(result.run_dir)
    _recover_killed_promotion(folder, uri)
    wanted = config.publish.model_name, config.publish.alias, result.policy_sha256
    for fields in _history(folder):
        done = Published(**{key: value for key, value in fields.items() if key != "registry"})
        is_wanted = (done.model_name, done.alias, done.policy_sha256) == wanted
        if is_wanted and _is_in_this_registry(done, fields.get("registry"), uri):
            return done
    return None


def _is_in_this_registry(done: Published, recorded: str | None, uri: str) -> bool:
    """Unless the recorded address is this one, it asks: a registry may have several addresses."""
    if recorded == _address(uri):
        return True
    from rlpipe.tracking import registry

    with registry.looking_up(uri, done.model_name) as models:
        return models.policy_of(done.model_name, done.version) == done.policy_sha256


def _address(uri: str) -> str:
    return scrub(registry_uri(uri))


def _history(folder: RunFolder) -> list[dict[str, Any]]:
    """What the run has published. The manifest keeps that, since the result is rewritten."""
    return list((folder.read_manifest() or {}).get("published", []))


def _record(folder: RunFolder, done: Published, uri: str) -> None:
    entry = vars(done) | {"registry": _address(uri)}
    folder.write_manifest({"published": [*_history(folder), entry], "promoting": None})


def _recover_killed_promotion(folder: RunFolder, uri: str) -> None:
    """Records a promotion that was killed after it may have moved the alias.

    If the alias has moved since, this run or a later one moved it. Neither must be undone.
    """
    if move := (folder.read_manifest() or {}).get("promoting"):
        from rlpipe.tracking import registry

        done = Published(**move["published"])
        with registry.looking_up(uri, done.model_name) as models:
            if models.holder(done.model_name, done.alias) != move["from"]:
                models.turn(done.model_name, done.version).give_up()
                _record(folder, done, uri)


def publish(config: Config, result: TrainResult, policy: Policy, uri: str) -> Published | None:
    """Registers the policy and moves the alias. None if the baseline was replaced meanwhile."""
    from rlpipe.tracking import registry, store

    if note := next((n for n in result.notes if n.code == BEST_ACTIONS_FAIL), None):
        raise ConfigError(f"publish.model_name: {note.message}")
    retry = f"To try again: {resume_command(config, result.run_dir)}"
    if not (result.synced and result.run_id):
        raise CannotWrite(f"The policy is not published, since MLflow lacks the run. {retry}")
    try:
        return _promote(registry.Registry(uri), config, result, policy, uri)
    except store.FAILURES as error:
        cause = f"the registry {store.what_went_wrong(error)}"
        raise CannotWrite(f"The policy is not published: {cause}. {retry}") from error
    except OSError as error:
        cause = scrub_message(str(error)).rstrip(".")
        raise CannotWrite(f"The policy is not published: {cause}. {retry}") from error


def _promote(
    models: "Registry", config: Config, result: TrainResult, policy: Policy, uri: str
) -> Published | None:
    from rlpipe.shipping.onnx_graph import to_onnx  # imports torch

    name, alias, folder = config.publish.model_name, config.publish.alias, RunFolder(result.run_dir)
    assert name
    exported, stored = to_onnx(policy), read_policy_file(folder.policy)
    if _is_out_of_date(models, result):
        return None
    beside = {key: stored[key] for key in stored.keys() - {"formatVersion", "policy"}}
    version = models.register(name, str(result.run_id), policy, exported, beside)
    done = Published(model_name=name, alias=alias, version=version, policy_sha256=policy.sha256)
    turn = models.turn(name, version)
    with turn.taken():
        before = models.holder(name, alias)
        if _is_out_of_date(models, result):
            models.explain(name, version, "Not promoted: its baseline was replaced meanwhile.", {})
            return None
        models.explain(name, version, _description(alias, result), _reasons(result))
        folder.write_manifest({"promoting": {"published": vars(done), "from": before}})
        if not turn.is_mine() or models.holder(name, alias) != before:
            folder.write_manifest({"promoting": None})
            return None
        models.set_alias(name, alias, version)
    _record(folder, done, uri)
    return done


def _is_out_of_date(models: "Registry", result: TrainResult) -> bool:
    baseline = result.gate and result.gate.baseline
    if not (baseline and baseline.name.startswith("models:/")):
        return False
    return models.resolve(baseline.name) != baseline.found


def _description(alias: str, result: TrainResult) -> str:
    rows = outcome_rows(result)
    reasons = [label for label in rows if label.startswith(("Gate", "Baseline", "Require", "Note"))]
    lines = [f"- **{label}** {as_code(rows[label])}" for label in reasons]
    # The UI would link a bare @name to GitHub.
    opening = f"Promoted to `@{alias}`{'' if result.gate else ', with no gate'}."
    return "\n".join([opening, "", *lines])


def _reasons(result: TrainResult) -> dict[str, object]:
    """Why it was promoted, as tags by which the registry can be searched."""
    gate, notes = result.gate, ", ".join(note.code for note in result.notes)
    reasons: dict[str, object] = {"verdict": gate.verdict if gate else "none", "notes": notes}
    if gate:
        reasons["requirements"] = ", ".join(sorted(verdict_by_test(gate).keys() - {"the baseline"}))
    if gate and gate.baseline and gate.baseline.found:
        baseline = gate.baseline
        reasons |= {"baseline": baseline.found, "margin": f"{baseline.margin:g}"}
        reasons["difference"] = f"{baseline.difference:+.4g}"
    return {f"rlpipe.{key}": value for key, value in reasons.items() if value}
