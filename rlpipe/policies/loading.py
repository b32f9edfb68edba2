"""Turns a policy's stored state back into a policy, whatever its kind."""

import pkgutil
from collections.abc import Container
from dataclasses import replace

from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy, check_trust
from rlpipe.core.protocols import State
from rlpipe.policies import network
from rlpipe.policies.network import NetworkPolicy

_OWN_KINDS = {network.KIND: NetworkPolicy}


def restore_policy(state: State, trusted: Container[str]) -> Policy:
    """Calls `from_state(state, trusted)` on the class for the state's `kind`.

    A kind that is not one of rlpipe's own is a class's import path, and must be in `trusted`.
    """
    kind = state["kind"]
    if kind not in _OWN_KINDS:
        check_trust(trusted, kind)
    maker = _OWN_KINDS.get(kind) or pkgutil.resolve_name(kind)
    policy: Policy = maker.from_state(state, trusted)
    return policy


def on_backend(policy: Policy, backend: str | None) -> Policy:
    """The policy as it acts on that backend, or for None on the one that trained it."""
    if backend is None:
        return policy
    if not isinstance(policy, NetworkPolicy):
        raise ConfigError("backend: only the policies of rlpipe's own agents have a choice of one.")
    return replace(policy, backend=backend)
