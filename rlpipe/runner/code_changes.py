"""Notices when the user's own code has changed since a run began."""

from typing import NamedTuple

from rlpipe.config.foreign_code import foreign_targets
from rlpipe.core.errors import ConfigError
from rlpipe.core.result import Note
from rlpipe.core.trainer import Trainer
from rlpipe.envs import factories
from rlpipe.evaluation.notes import changed_code
from rlpipe.runner.assembly.environments import Environments
from rlpipe.store.provenance import source_digest
from rlpipe.store.run_folder import RunFolder


class CodeDigests(NamedTuple):
    """Hashes of the user's code for `run.json`, and a note on each that differs from it."""

    environment: dict[str, str | None]  # `envSource` and `wrapperSource`
    target: str | None  # of `trainer.target`
    notes: list[Note]


def code_digests(environments: Environments, trainer: Trainer, folder: RunFolder) -> CodeDigests:
    config, manifest, notes = environments.config, folder.read_manifest() or {}, []
    environment = _of_the_environment(environments) if config.trainer.gives_policy else {}
    if any(manifest.get(key, digest) != digest for key, digest in environment.items()):
        notes.append(changed_code(f"The code of {config.env.id} or its wrappers"))
    target = getattr(trainer, "source_digest", None)
    earlier = manifest.get("targetSource", target)
    if earlier != target and _has_work_to_keep(folder):
        subject = f"trainer.target {config.trainer.target}"
        if config.trainer.name == "fixed":  # its verdict would pass for the new policy's
            raise ConfigError(
                f"{subject} has changed since the run in {folder.path} judged it. Use another "
                "run.dir."
            )
        target = earlier  # so that later commands give the note too
        notes.append(changed_code(subject))
    return CodeDigests(environment, target, notes)


def _of_the_environment(environments: Environments) -> dict[str, str | None]:
    config, env = environments.config, environments.main
    source = source_digest(type(env.unwrapped)) if ":" in config.env.id else None
    if config.env.id.startswith(factories.PREFIX):
        source = factories.code_digest(config.env.id, env)
    names = foreign_targets([config.env.wrappers, config.eval.env.wrappers])
    wrappers = " ".join(str(source_digest(name)) for name in names)
    return {"envSource": source, "wrapperSource": wrappers or None}


def _has_work_to_keep(folder: RunFolder) -> bool:
    stored = folder.read_result()
    return bool(folder.step_checkpoints() or (stored and stored.status == "finished"))
