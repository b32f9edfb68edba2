"""Turns a policy's stored state back into a policy, whatever its kind."""

import pkgutil
from collections.abc import Container
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rlpipe.core.errors import ConfigError, install_extra
from rlpipe.core.policy import Policy, TrustAll, check_trust
from rlpipe.core.protocols import State
from rlpipe.envs.actions import choices_in
from rlpipe.envs.spaces import rebuild
from rlpipe.policies import function, network, onnx_model, uniform
from rlpipe.policies.network import NetworkPolicy

_OWN_KINDS: dict[str, Any] = {
    network.KIND: NetworkPolicy,
    function.KIND: function.FunctionPolicy,
    onnx_model.KIND: onnx_model.OnnxPolicy,
    uniform.KIND: uniform.UniformPolicy,
}


def restore_policy(state: State, trusted: Container[str]) -> Policy:
    """Calls `from_state(state, trusted)` on the class for the state's `kind`.

    A kind that is not one of rlpipe's own is a class's import path, and must be in `trusted`.
    """
    kind = state["kind"]
    if kind == "sb3":
        require_sb3("This policy")
        kind = "rlpipe.policies.sb3.policy:SB3Policy"
    elif kind not in _OWN_KINDS:
        check_trust(trusted, kind)
    maker = _OWN_KINDS.get(kind) or pkgutil.resolve_name(kind)
    policy: Policy = maker.from_state(state, trusted)
    return policy


def require_sb3(subject: str) -> None:
    if not (find_spec("stable_baselines3") and find_spec("sb3_contrib")):
        raise ConfigError(f"{subject} needs the sb3 extra. {install_extra('sb3')}")


def sb3_zip(path: Path, trusted: Container[str]) -> Policy:
    if not path.is_file():
        raise ConfigError(f"There is no file {path}.")
    if not isinstance(trusted, TrustAll):
        raise ConfigError(
            f"{path} holds pickles, which can run any code. If you trust where it came from, "
            "add --trust-code, or trust_code=True in Python."
        )
    require_sb3(str(path))
    from rlpipe.policies.sb3.zip_file import read_zip

    return read_zip(path)


def taking_masks(policy: Policy) -> Policy:
    """Makes a network that rlpipe trained without masks choose among the allowed actions.

    Any other policy is returned as it is.
    """
    if not isinstance(policy, NetworkPolicy) or policy.needs_masks:
        return policy
    if policy.plug_in_actor or policy.exploration.get("plug_in"):
        return policy
    size = sum(choices_in(rebuild(policy.action_space)))
    return replace(policy, network=policy.network | {"mask_size": size})


def on_backend(policy: Policy, backend: str | None) -> Policy:
    """The policy as it acts on that backend, or for None on the one that trained it."""
    if backend is None:
        return policy
    if not isinstance(policy, NetworkPolicy):
        raise ConfigError("backend: only the policies of rlpipe's own agents have a choice of one.")
    return replace(policy, backend=backend)
