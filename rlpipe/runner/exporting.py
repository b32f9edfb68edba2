"""Takes a run's policy elsewhere: to an ONNX file, or to Stable-Baselines3's own files."""

from pathlib import Path

from rlpipe.config.foreign_code import sb3_code
from rlpipe.config.stored import stored_settings
from rlpipe.core.disk import atomic_write, delete
from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import TrustAll, check_trust
from rlpipe.core.text import printable
from rlpipe.runner.assembly import targets
from rlpipe.runner.locate import readable_folder, require_policy, run_of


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
    observation, action = (
        ", ".join(map(str, ("batch", *shape)))
        for shape in (exported.observation_shape, exported.action_shape)
    )
    line = f"Wrote {out}: observation float32 [{observation}]"
    line += f" -> action {exported.action_dtype} [{action}]"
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
        delete(normalizer_path(out))  # or it would be taken for this model's
        return f"Wrote {out}"
    _write(normalizer_path(out), normalizer)
    return f"Wrote {out}, and {normalizer_path(out)} for VecNormalize.load"


def _write(out: Path, content: bytes) -> None:
    try:
        with atomic_write(out) as file:
            file.write(content)
    except OSError as error:
        raise ConfigError(f"--out: cannot write {out}: {error.strerror}.") from error
