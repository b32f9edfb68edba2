"""The functions that `import rlpipe` offers."""

from collections.abc import Sequence
from pathlib import Path

from rlpipe.core.errors import ConfigError
from rlpipe.core.events import Callback
from rlpipe.core.result import TrainResult
from rlpipe.policies.loaded import LoadedPolicy
from rlpipe.policies.loading import on_backend
from rlpipe.policies.network import NetworkPolicy
from rlpipe.runner.locate import require_policy


def train(
    overrides: Sequence[str] = (),
    callbacks: Sequence[Callback] = (),
    *,
    config_dir: str | Path | None = None,
    trust_code: bool = False,
) -> TrainResult:
    """Does what `rlpipe train` does with the same overrides.

    Raises `ConfigError` where the command would exit 2, and the fault itself where it would
    exit 1. Otherwise the result's `exit_code` is the command's. With `trust_code`, a baseline may
    import its own wrappers and networks.
    """
    from rlpipe.config.compose import Composer
    from rlpipe.runner import invocation

    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise ConfigError(f"callbacks: {callback!r} is not an instance of rlpipe.Callback.")
    flags = ["--config-dir", str(config_dir)] if config_dir else []
    settings = Composer(config_dir).settings(overrides)
    command = ["rlpipe", "train", *flags, *overrides]
    return invocation.train(settings, command, callbacks, trust_code=trust_code)


def load_policy(
    run: str | Path, *, backend: str | None = None, trust_code: bool = False
) -> LoadedPolicy:
    """The policy of a run folder, an MLflow run id, a `best-*.npz` file or `models:/NAME@ALIAS`.

    It acts on the backend that trained it, unless `backend` names another. One with a user's
    own network or actor imports that, and so needs `trust_code`.
    """
    policy = on_backend(require_policy(run, None, trust_code).policy, backend)
    if isinstance(policy, NetworkPolicy):
        policy.actor  # noqa: B018  so that a refusal comes now, and not at the first action
    return LoadedPolicy(policy)
