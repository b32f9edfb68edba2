"""The Policy boundary: all that evaluation, the gate, baselines and clips know of a policy."""

import hashlib
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from rlpipe.core.errors import ConfigError, Diverged
from rlpipe.core.protocols import Array, Info, State, Weights

if TYPE_CHECKING:
    from gymnasium import Env


class PolicyInputs(NamedTuple):
    """What a policy sees of several episodes. Every field is indexed by episode."""

    observations: Sequence[Any]  # as the environment's wrappers give them
    infos: Sequence[Info]
    memories: Sequence[Any]  # what `act` last returned for the episode, or None at its start
    masks: Sequence[Array] | None = None  # true for each allowed action, if it `needs_masks`
    rngs: Sequence[np.random.Generator] | None = None  # to sample with. None: the best actions
    # Seeded by the episode, for a policy that has no best actions and so draws in any case.
    episode_rngs: Sequence[np.random.Generator] | None = None


class Policy(Protocol):
    """A frozen way of acting. An episode's action never depends on the others in its batch."""

    @property
    def step(self) -> int:
        """How many training steps had been taken when it was frozen."""

    @property
    def sha256(self) -> str:
        """A hash of what it has learned."""

    @property
    def needs_masks(self) -> bool: ...

    @property
    def foreign_code(self) -> Sequence[str]:
        """The classes from outside rlpipe that loading it, or acting, would import."""

    def check(self, env: "Env[Any, Any]") -> None:
        """Raises `ConfigError` if it cannot be judged in `env`."""

    def act(self, inputs: PolicyInputs) -> tuple[Sequence[Any], Sequence[Any]]:
        """Each episode's action, ready for the environment, and its next memory."""

    def state_dict(self) -> State:
        """All of it, for `rlpipe.policies.loading`. Its `kind` says which class to ask.

        It is empty for a policy that cannot be stored, such as a closure.
        """


class _NoPolicy:
    """What a trainer gives while it has nothing to act with."""

    step, sha256, needs_masks, foreign_code = 0, "", False, ()

    def check(self, env: "Env[Any, Any]") -> None:
        pass

    def act(self, inputs: PolicyInputs) -> tuple[Sequence[Any], Sequence[Any]]:
        raise RuntimeError("The trainer has given no policy.")

    def state_dict(self) -> State:
        return {}


NO_POLICY: Policy = _NoPolicy()


class TrustAll:
    """Stands for a list of trusted code that holds every name."""

    def __contains__(self, name: object) -> bool:
        return True


def check_trust(trusted: Container[str], *names: str | None) -> None:
    """Refuses to import code that a stored policy names, unless it is in `trusted`."""
    if code := [name for name in names if name and name not in trusted]:
        raise ConfigError(
            f"This policy would import {', '.join(code)}. If you trust where it came from, "
            "add --trust-code, or trust_code=True in Python."
        )


def check_finite(networks: dict[str, Weights]) -> None:
    if not all(np.isfinite(array).all() for own in networks.values() for array in own.values()):
        raise Diverged("non-finite weight")


def sha256(networks: dict[str, Weights]) -> str:
    """A hash of the arrays' names, shapes and values."""
    digest = hashlib.sha256()
    for network, arrays in sorted(networks.items()):
        for name, array in sorted(arrays.items()):
            digest.update(f"{network}.{name}{np.shape(array)}".encode())
            digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()
