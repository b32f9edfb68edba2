"""Takes a run's policy elsewhere: to an ONNX file, or to MLflow's model registry."""

from pathlib import Path
from typing import Any

from rlpipe.config.foreign_code import sb3_code
from rlpipe.config.schema import Config
from rlpipe.config.stored import stored_settings
from rlpipe.console.summary import outcome_rows
from rlpipe.core.errors import CannotWrite, ConfigError
from rlpipe.core.files import atomic_write
from rlpipe.core.policy import Policy, TrustAll, check_trust
from rlpipe.core.result import Published, TrainResult
from rlpipe.core.secrets import scrub
from rlpipe.core.text import printable
from rlpipe.evaluation.notes import BEST_ACTIONS_FAIL
from rlpipe.runner.assembly import targets
from rlpipe.runner.locate import find_policy_file, readable_folder, require_policy, run_of
from rlpipe.store.policy_file import read_policy_file
from rlpipe.store.run_folder import RunFolder


def export(run: str, out: Path, uri: str | None, trust_code: bool) -> str:
    """Writes the run's policy as ONNX, and returns a line on what the model takes and gives."""
    if trust_code:
        targets.search_working_folder()
    policy = require_policy(run, uri, trust_code).policy
    if out.exists() and out.suffix.lower() != ".onnx":
        raise ConfigError(f"--out: {out} exists, and is no .onnx file. Choose another name.")
    from rlpipe.shipping.onnx_graph import to_onnx  # imports torch

    exported = to_onnx(policy)
    _write(out, exported.model)
    seen, done = (
        ", ".join(map(str, ("batch", *shape)))
        for shape in (exported.observation_shape, exported.action_shape)
    )
    line = f"Wrote {out}: observation float32 [{seen}] -> action {exported.action_dtype} [{done}]"
    if exported.mask_size:
        line += f"\nIt also takes action_mask bool [batch, {exported.mask_size}]"
    if size := exported.state_size:
        line += f"\nIt also takes state float32 [batch, {size}], 0 at first, and gives next_state"
    if exported.action_layout:
        line += f"\nColumns of the action: {printable(exported.action_layout)}"
    if exported.layout:
        line += f"\nColumns of the observation: {printable(exported.layout)}"
    return line


def export_to_sb3(run: str, out: Path, uri: str | None, trust_code: bool) -> str:
    """Writes the policy of a run of `trainer=sb3` as SB3's own files, and returns their names."""
    if out.suffix.lower() != ".zip":
        raise ConfigError(
            f"--out: an SB3 model is a .zip file, so name it {out.with_suffix('.zip')}."
        )
    if trust_code:
        targets.search_working_folder()
    found = require_policy(run, uri, trust_code)
    with readable_folder(run_of(found.address, uri), uri) as folder:
        config = stored_settings(folder.config, []).config
    if config.trainer.name != "sb3":
        raise ConfigError(
            f"--format sb3 is for a run of trainer=sb3, and not {config.trainer.name}."
        )
    check_trust(TrustAll() if trust_code else (), *sb3_code(config.trainer))
    from rlpipe.policies.sb3.policy import SB3Policy
    from rlpipe.policies.sb3.zip_file import normalizer_path
    from rlpipe.runner.assembly.sb3_model import ordinary_files

    assert isinstance(found.policy, SB3Policy)
    model, normalizer = ordinary_files(config, found.policy)
    _write(out, model)
    if normalizer is None:
        normalizer_path(out).unlink(missing_ok=True)  # or it would be taken for this model's
        return f"Wrote {out}"
    _write(normalizer_path(out), normalizer)
    return f"Wrote {out}, and {normalizer_path(out)} for VecNormalize.load"


def _write(out: Path, content: bytes) -> None:
    try:
        with atomic_write(out) as file:
            file.write(content)
    except OSError as error:
        raise ConfigError(f"--out: cannot write {out}: {error.strerror}.") from error


def refuse_untested_takeover(config: Config, uri: str) -> None:
    """Refuses to replace a model while the baseline is missing, since its name may be a typo."""
    name, alias = config.publish.model_name, config.publish.alias
    if name and (holder := find_policy_file(f"models:/{name}@{alias}", uri)):
        raise ConfigError(
            f"gate.baseline: {config.gate.baseline} was not found, so this run would take "
            f"the alias from {holder[1]} untested. Did you mean models:/{name}@{alias}?"
        )


def published_before(config: Config, result: TrainResult) -> Published | None:
    """This policy's earlier publication, if any. A repeat must not take the alias back."""
    wanted = config.publish.model_name, config.publish.alias, result.policy_sha256
    earlier = (Published(**fields) for fields in _history(RunFolder(result.run_dir)))
    return next((p for p in earlier if (p.model_name, p.alias, p.policy_sha256) == wanted), None)


def _history(folder: RunFolder) -> list[dict[str, Any]]:
    """What the run has published. The manifest keeps that, since the result is rewritten."""
    return list((folder.read_manifest() or {}).get("published", []))


def publish(config: Config, result: TrainResult, policy: Policy, uri: str) -> Published:
    from rlpipe.shipping.onnx_graph import to_onnx
    from rlpipe.tracking import registry, store

    name, alias = config.publish.model_name, config.publish.alias
    assert name
    if note := next((n for n in result.notes if n.code == BEST_ACTIONS_FAIL), None):
        raise ConfigError(f"publish.model_name: {note.message}")
    retry = f"To try again: python -m rlpipe resume {result.run_dir}"
    if not (result.synced and result.run_id):
        raise CannotWrite(f"The policy is not published, since MLflow lacks the run. {retry}")
    exported = to_onnx(policy)
    rows, folder = outcome_rows(result), RunFolder(result.run_dir)
    description = "\n\n".join(
        rows[label] for label in rows if label.startswith(("Gate", "Require", "Note"))
    )
    stored = read_policy_file(folder.policy)
    beside = {key: stored[key] for key in stored.keys() - {"formatVersion", "policy"}}
    try:
        version = registry.publish(
            uri, result.run_id, name, alias, policy, exported, description or None, **beside
        )
    except (*store.FAILURES, OSError) as error:
        cause = " ".join(scrub(str(error)).split())[:300].rstrip(".")
        raise CannotWrite(f"The policy is not published: {cause}. {retry}") from error
    done = Published(model_name=name, alias=alias, version=version, policy_sha256=policy.sha256)
    folder.write_manifest({"published": [*_history(folder), vars(done)]})
    return done
