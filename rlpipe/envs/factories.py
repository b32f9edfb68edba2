"""Gives an `env.id` to a Python function that makes an environment, such as a lambda."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, closing, contextmanager
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any, TypeAlias

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rlpipe.core.errors import ConfigError, exit_as_error
from rlpipe.envs.generators import globals_put_back

Factory: TypeAlias = Callable[..., gym.Env[Any, Any]]
PREFIX = "python/"  # of the id of an environment whose factory cannot be imported
_PLAIN = (bool, int, float, str, type(None))
_MOST_ITEMS, _MOST_DEPTH = 100, 6  # more is data, and not a setting
_factories: dict[str, Factory] = {}


@contextmanager
def adopted(factory: Factory, may_try: bool) -> Iterator[str]:
    """Yields the `env.id` that stands for `factory`. With `may_try`, an instance gives the name."""
    if not callable(factory):
        raise ConfigError(
            f"env: {factory!r:.80} is no function. A run needs several instances, so pass "
            "something that makes one, such as `lambda: gymnasium.make(...)`."
        )
    module, name = getattr(factory, "__module__", ""), getattr(factory, "__name__", "factory")
    if module != "__main__" and getattr(sys.modules.get(module), name, None) is factory:
        yield f"{module}:{name}"
        return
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


def digest_of(*members: object) -> str:
    """A hash of functions' code, and of the plain values that they close over."""
    return hashlib.sha256(repr([*map(list, map(_essence, members))]).encode()).hexdigest()


def _essence(thing: Any, depth: int = 0) -> Iterator[object]:
    """Code and plain values, without the names of files and the numbers of lines."""
    parts: list[Any] = []
    if isinstance(thing, _PLAIN):
        yield thing
    elif isinstance(thing, CodeType):
        yield thing.co_code, thing.co_names
        parts = list(thing.co_consts)
    elif isinstance(thing, list | tuple | dict):
        parts = list(thing.items() if isinstance(thing, dict) else thing)[:_MOST_ITEMS]
    elif isinstance(thing, partial):
        parts = [thing.func, thing.args, thing.keywords]
    elif inspect.isfunction(thing):
        used = inspect.getclosurevars(thing)
        values = *(thing.__defaults__ or ()), *used.nonlocals.values()
        parts = [thing.__code__, *(value for value in values if isinstance(value, (*_PLAIN, dict)))]
        called = filter(inspect.isfunction, (*values, *used.globals.values()))
        parts += [own for own in called if own.__module__ == thing.__module__]
    for part in parts if depth < _MOST_DEPTH else ():
        yield from _essence(part, depth + 1)
