"""Makes `trainer=script`, after checking all that can be checked before the script runs."""

import glob
from pathlib import Path
from typing import Any

from rlpipe.config.schema import Config
from rlpipe.core import secrets
from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy, TrustAll
from rlpipe.runner.assembly.trainers import Setup
from rlpipe.runner.locate import find_policy
from rlpipe.store.run_folder import RunFolder
from rlpipe.trainers.script.command import Command, arguments, fill
from rlpipe.trainers.script.trainer import PolicyFile, ScriptTrainer


def make(setup: Setup) -> ScriptTrainer:
    config, folder, options = setup.config, setup.folder, setup.config.trainer
    manifest = folder.read_manifest() or {}
    here = Path(manifest.get("startedIn", setup.environments.home))
    own = {"out": folder.script_out, "here": here, "seed": setup.seed, "steps": config.train.steps}
    values = options.kwargs | own
    working = here / Path(fill(options.folder, values)).expanduser()
    command = Command(arguments(options.command or (), own, options.kwargs), working, here)
    for word in command.words:  # the script may print a credential without its name
        secrets.remember_those_in(word)
    if not _has_finished(config, folder, manifest):  # or its files are not needed any more
        if not (working.is_dir() or working.is_relative_to(folder.script_out)):
            raise ConfigError(f"trainer.folder: {working} is not a folder.")
        command.check()
    policy_file = None
    if options.policy_file:
        pattern = Path(glob.escape(str(working)), fill(options.policy_file, values, glob.escape))
        policy_file = _policy_file(str(pattern), setup)
    return ScriptTrainer(command, folder, options.return_tag, policy_file)


def _has_finished(config: Config, folder: RunFolder, manifest: dict[str, Any]) -> bool:
    """Refuses another budget for a finished run, since starting again would overwrite it."""
    result = folder.read_result()
    if not (result and result.status == "finished"):
        return False
    if (steps := manifest["budget"]["steps"]) != config.train.steps:
        raise ConfigError(
            f"train.steps: the run in {folder.path} has finished with train.steps={steps or 'null'}"
            ", and a script cannot be extended. Use that, or another run.dir."
        )
    return True


def _policy_file(pattern: str, setup: Setup) -> PolicyFile:
    if pattern.lower().endswith(".zip") and not isinstance(setup.trusted, TrustAll):
        raise ConfigError(
            "trainer.policy_file: a .zip holds pickles, and reading those runs code. If you trust "
            "the script, add --trust-code, or trust_code=True in Python."
        )

    def load(path: Path) -> Policy:
        found = find_policy(path, setup.tracking_uri, setup.trusted)
        assert found
        return found.policy

    return PolicyFile(pattern, load)
