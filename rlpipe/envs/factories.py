"""Gives an `env.id` to a Python function that makes an environment, such as a lambda."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rlpipe.core.code_digest import digest_of
from rlpipe.core.errors import ConfigError, exit_as_error
from rlpipe.core.functions import importable_name
from rlpipe.envs.generators import globals_put_back

Factory: TypeAlias = Callable[..., gym.Env[Any, Any]]
PREFIX = "python/"  # of the id of an environment whose factory cannot be imported
_factories: dict[str, Factory] = {}


@contextmanager
def adopted(factory: Factory, may_try: bool) -> Iterator[str]:
    """Yields the `env.id` that stands for `factory`. With `may_try`, an instance gives the name."""
    if not callable(factory):
        raise ConfigError(
            f"env: {factory!r:.80} is no function. A run needs several instances, so pass "
            "something that makes one, such as `lambda: gymnasium.make(...)`."
        )
    if importable := importable_name(factory):
        yield importable
        return
    name = getattr(factory, "__name__", "factory")
    if may_try and not _needs_arguments(factory):
        name = _name_of_what_it_makes(factory)
    env_id = PREFIX + re.sub(r"[^\w.\-]", "", name)
    _factories[env_id] = factory
    try:
        yield env_id
    finally:
        _factories.pop(env_id, None)


def _needs_arguments(factory: Factory) -> bool:
    try:
        inspect.signature(factory).bind()
    except TypeError:
        return True
    return False


def _name_of_what_it_makes(factory: Factory) -> str:
    with exit_as_error(), chdir(Path.cwd()), globals_put_back():
        if not isinstance(env := factory(), gym.Env):
            raise ConfigError(f"env: the function returned {env!r:.80}, and no gymnasium.Env.")
        env.close()
        with closing(factory()) as second:
            if second.unwrapped is env.unwrapped:
                raise ConfigError("env: the function must make a new environment at each call.")
    return env.unwrapped.spec.id if env.unwrapped.spec else type(env.unwrapped).__name__


def spec_of(env_id: str) -> EnvSpec:
    if (factory := _factories.get(env_id)) is None:
        raise ConfigError(
            f"env.id: {env_id} is made by a Python function, which a run does not store. Repeat "
            "the call in Python, with env=FUNCTION. Or, to gate or play its policy, name the "
            "environment with env.id."
        )
    # A plain function, since Gymnasium would copy any other callable with all its data.
    return EnvSpec(env_id, entry_point=lambda **kwargs: factory(**kwargs))


def pack(env_id: str) -> bytes:
    """What a worker process of this command needs to know the id, if only this process does."""
    spec = spec_of(env_id) if env_id in _factories else gym.registry.get(env_id)
    if spec is None or str(spec.entry_point).startswith(("gymnasium.", "rlpipe.")):
        return b""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps((_factories.get(env_id), spec)))
    except Exception as error:  # whatever the function refers to may refuse in its own way
        raise ConfigError(f"env: {env_id} cannot be sent to a worker: {error}") from error


def unpack(packed: bytes) -> None:
    import cloudpickle

    factory, spec = cloudpickle.loads(packed)
    if factory:
        _factories[spec.id] = factory
    else:
        gym.registry.setdefault(spec.id, spec)


def code_digest(env_id: str, env: gym.Env[Any, Any]) -> str:
    """A hash of the factory and of the environment's methods, which may be in no file."""
    return digest_of(_factories.get(env_id), *vars(type(env.unwrapped)).values())
