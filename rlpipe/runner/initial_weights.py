"""Finds the weights that a run begins from, and what it inherits with them."""

from contextlib import chdir, suppress
from functools import partial
from pathlib import Path

from rlpipe.config.schema import Config
from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import State
from rlpipe.core.secrets import scrub
from rlpipe.core.trainer import Trainer
from rlpipe.envs.optional_hooks import episode_split
from rlpipe.evaluation.experience import Experience
from rlpipe.policies import network
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.locate import find_policy_file, run_of
from rlpipe.shipping.persisted import Persisted
from rlpipe.shipping.warm_start import WarmStart
from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking.addresses import read_link, resolve_uri


def warm_start(
    environments: Environments, folder: RunFolder, trainer: Trainer, uri: str | None
) -> tuple[WarmStart | None, Persisted | None]:
    """What loads the first weights, and what stores the last, as far as the config asks."""
    options, home = environments.config.weights, environments.home
    if path := persisted_path(environments):
        persisted = Persisted(path, folder)
        return WarmStart("weights.persist", persisted.find, folder, trainer), persisted
    if options.init:
        find = partial(_find, options.init, uri, home)
        return WarmStart("weights.init", find, folder, trainer), None
    return None, None


def persisted_path(environments: Environments) -> Path | None:
    options = environments.config.weights
    if not options.persist:
        return None
    return environments.home / Path(options.dir, options.persist).expanduser()


def _find(address: str, uri: str | None, home: Path) -> State:
    try:
        with chdir(home):  # the environment may have moved elsewhere
            if (found := find_policy_file(address, uri)) is None:
                raise ConfigError(f"{address} does not exist in {scrub(resolve_uri(uri))}.")
            stored, versioned = found
            path, run_id = Path(versioned).expanduser(), None
            with suppress(ConfigError):
                run = run_of(versioned, uri)
                run_id = (read_link(RunFolder(run)) or {}).get("runId") if path.exists() else run
            versioned = str(path.resolve()) if path.exists() else versioned
        if stored["policy"]["kind"] != network.KIND:
            raise ConfigError(f"{address} is not from one of rlpipe's own agents.")
    except ConfigError as error:
        raise ConfigError(f"weights.init: {error}") from error
    policy = network.NetworkPolicy.from_state(stored["policy"], trusted=())
    networks = stored.pop("critics", {}) | stored.get("networks", {}) | {"actor": policy.weights}
    origin = {"source": versioned, "run_id": run_id, "policy_sha256": policy.sha256}
    return {
        **stored,
        "networks": networks,
        "address": address,
        "origin": {**origin, "step": policy.step},
    }


def inherited_experience(source: State | None, config: Config, wrappers: object) -> Experience:
    """What the earlier run saw of this environment. Its failures are still possible."""
    seen = Experience.from_state((source or {}).get("experience", {}))
    if not source or source.get("env_id") != config.env.id:  # it may still be the same data
        return Experience(trained_on=seen.trained_on, chosen_by=seen.chosen_by)
    return seen if source.get("wrappers") == wrappers else seen._replace(worst_return=None)


def refuse_leaked_episodes(source: State | None, environments: Environments) -> None:
    held_out = set(episode_split(environments.main).held_out if source else ())
    if source and (seen := held_out & set(source["policy"]["trained_on"])):
        raise ConfigError(
            f"weights: {source.get('address', 'the earlier run')} was trained on {len(seen)} of "
            f"the gate's episodes, such as {min(seen)}. Use the data and the fold that it had."
        )
