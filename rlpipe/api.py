"""The functions that `import rlpipe` offers. Each imports what it needs when it is called."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlpipe.config.from_dict import Overrides, as_lines
from rlpipe.core.errors import ConfigError
from rlpipe.core.events import Callback
from rlpipe.core.files import read_json
from rlpipe.core.record import Record, as_record
from rlpipe.core.result import Gate, TrainResult
from rlpipe.envs import factories
from rlpipe.envs.factories import Factory
from rlpipe.policies.function import FunctionPolicy
from rlpipe.policies.loaded import LoadedPolicy
from rlpipe.policies.loading import on_backend
from rlpipe.policies.network import NetworkPolicy
from rlpipe.runner.locate import require_policy
from rlpipe.trainers.function import registry
from rlpipe.trainers.function.registry import Loop

if TYPE_CHECKING:
    import gymnasium
    import pandas

_factories_of_runs: dict[Path, Factory] = {}  # so that `evaluate` needs no `env` after `train`

log = logging.getLogger(__name__)


def train(
    overrides: Overrides = (),
    callbacks: Sequence[Callback] = (),
    *,
    env: Factory | None = None,
    trainer: Loop | None = None,
    config_dir: str | Path | None = None,
    trust_code: bool = False,
) -> TrainResult:
    """Does what `rlpipe train` does, given a dict of config values or a list of overrides.

    `env` is a function that makes the environment, in place of `env.id`, and `trainer` is your
    own training loop. With `trust_code`, a baseline may import its own wrappers and networks.

    Raises `ConfigError` where the command would exit 2, and the fault itself where it would
    exit 1. Otherwise the result's `exit_code` is the command's.
    """
    from rlpipe.config.compose import Composer
    from rlpipe.runner import invocation

    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise ConfigError(f"callbacks: {callback!r} is not an instance of rlpipe.Callback.")
    with _lines(overrides, env) as given, _with_loop(given, trainer) as lines:
        settings = Composer(config_dir).settings(lines)
        command = ["rlpipe", "train", *_flag(config_dir), *lines]
        result = invocation.train(settings, command, callbacks, trust_code=trust_code)
    if env:
        _factories_of_runs[result.run_dir] = env
    return result


def evaluate(
    policy: str | Path | TrainResult | LoadedPolicy | Callable[..., Any],
    overrides: Overrides = (),
    *,
    env: Factory | None = None,
    config_dir: str | Path | None = None,
    trust_code: bool = False,
) -> Gate:
    """Does what `rlpipe eval` does, and returns what a result has as its `gate`.

    `policy` is what `load_policy` takes or returns, or a function from an observation to an action.
    The gate's notes are logged as warnings.
    """
    from rlpipe.runner import judging

    policy = policy.run_dir if isinstance(policy, TrainResult) else policy
    own: Any = policy
    if isinstance(policy, LoadedPolicy):
        own = policy.inner
    elif callable(policy):
        own = FunctionPolicy(policy)
    elif not isinstance(policy, str | Path):
        raise ConfigError(f"A policy is a run, a model or a function, and not {policy!r:.80}.")
    elif env is None and not _names_an_env(as_lines(overrides)):
        env = _factories_of_runs.get(Path(policy).expanduser().resolve())
    with _lines(overrides, env) as lines:
        request = judging.Request(own, lines, trust_code, config_dir)
        if isinstance(policy, LoadedPolicy):
            request = request._replace(experience=policy.experience)
        gate, notes = judging.gate(request)
    for note in notes:
        log.warning("Note: %s", note.message)
    assert gate
    return gate


def sweep(
    file: str | Path,
    overrides: Overrides = (),
    *,
    env: Factory | None = None,
    trainer: Loop | None = None,
    config_dir: str | Path | None = None,
    trust_code: bool = False,
) -> Record:
    """Does what `rlpipe sweep` does, and returns `sweep.json` with its `dir` and `exit_code`."""
    from rlpipe.store.study_folder import SWEEP_VERSION
    from rlpipe.tuning import coordinator

    if not isinstance(file, str | Path):
        raise ConfigError("sweep takes the path of a sweep file, and then the overrides.")
    with _lines(overrides, env) as given, _with_loop(given, trainer) as lines:
        command = ["rlpipe", "sweep", str(file), *_flag(config_dir), *lines]
        command += ["--trust-code"] if trust_code else []
        own = [f"config_dir={config_dir}"] if config_dir else []
        code, folder = coordinator.sweep(str(file), [*lines, *own], command, trust_code)
    report = as_record(read_json(folder.report, SWEEP_VERSION))
    return Record(report, dir=folder.path, exit_code=int(code))


def compare(
    *groups: str | Path,
    by: str | Sequence[str] = (),
    metric: str = "return",
    goal: str | None = None,
    report: str | Path | None = None,
    tracking_uri: str | None = None,
) -> Record:
    """Does what `rlpipe compare` does with flags of these names, and returns its `--json`."""
    from rlpipe.analysis import command

    names, keys = _names(groups), [by] if isinstance(by, str) else by
    page = Path(report).expanduser() if report else None
    found = command.compare(names, keys, metric, goal, page, tracking_uri)
    return Record(as_record(found.to_json()))


def load_metrics(*runs: str | Path, tracking_uri: str | None = None) -> "pandas.DataFrame":
    """Every logged point of these runs, with the columns `run`, `step`, `key` and `value`.

    Each is a run folder, a folder of runs, or an MLflow run id.
    """
    from rlpipe.analysis import points

    return points.table(_names(runs), tracking_uri)


def load_policy(
    run: str | Path,
    *,
    backend: str | None = None,
    trust_code: bool = False,
    env: "gymnasium.Env[Any, Any] | None" = None,
) -> LoadedPolicy:
    """The policy of a run, a `best-*.npz`, `models:/...`, a model file, `module:name` or `random`.

    It acts on the backend that trained it, unless `backend` names another. One with a user's
    own network or actor imports that, and so needs `trust_code`. `env` is an environment that
    the policy must fit, and from which `random` learns its actions.
    """
    found = require_policy(run, None, trust_code)
    policy = on_backend(found.policy, backend)
    if env is not None:
        policy.check(env)
    elif isinstance(policy, NetworkPolicy):
        policy.actor  # noqa: B018  so that a refusal comes now, and not at the first action
    return LoadedPolicy(policy, found.experience)


@contextmanager
def _lines(overrides: Overrides, env: Factory | None) -> Iterator[list[str]]:
    """The overrides as on a command line, with an `env.id` that stands for `env` meanwhile."""
    lines = as_lines(overrides)
    if env is None:
        yield lines
        return
    if _names_an_env(lines):
        raise ConfigError("env and env.id both name the environment. Give one of them.")
    is_single = any("env.single_instance=true" in line.lower() for line in lines)
    with factories.adopted(env, may_try=not is_single) as env_id:
        yield [*lines, f"env.id={env_id}"]


@contextmanager
def _with_loop(lines: list[str], loop: Loop | None) -> Iterator[list[str]]:
    """The overrides, with a `trainer.target` that stands for `loop` meanwhile."""
    if loop is None:
        yield lines
        return
    others = [line for line in lines if line.lower() != "trainer=function"]
    if any(line.lstrip("+").startswith(("trainer=", "trainer.target=")) for line in others):
        raise ConfigError("trainer is given both as a function and as an override. Give one.")
    with registry.adopted(loop) as target:
        yield ["trainer=function", *others, f"trainer.target={target}"]


def _names_an_env(lines: Sequence[str]) -> bool:
    return any(line.lstrip("+").startswith("env.id=") for line in lines)


def _names(given: Sequence[Any]) -> list[str]:
    """Paths and names, which may also come as results, or in lists."""
    each = (one for own in given for one in (own if isinstance(own, list | tuple) else [own]))
    return [str(one.run_dir if isinstance(one, TrainResult) else one) for one in each]


def _flag(config_dir: str | Path | None) -> list[str]:
    return ["--config-dir", str(config_dir)] if config_dir else []
