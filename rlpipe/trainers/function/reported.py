"""The policy and the state that a loop last gave to `run.report`."""

import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch import nn

from rlpipe.core.errors import ConfigError
from rlpipe.core.packing import NotData, pack
from rlpipe.core.policy import NO_POLICY, Policy
from rlpipe.core.protocols import State, Weights
from rlpipe.core.result import Note
from rlpipe.envs.make import Env
from rlpipe.envs.recorded import Recorded
from rlpipe.policies.function import FunctionPolicy
from rlpipe.policies.onnx_model import OnnxPolicy
from rlpipe.trainers.function import module

_OBSERVATIONS_KEPT = 16  # to check a module's ONNX model on


class Reported:
    """A loop's latest report. It is copied only when needed, so that reporting is cheap."""

    def __init__(self, env: Env, must_be_storable: bool) -> None:
        self.count = 0  # of reports in this process
        self.has_state = False
        self._env, self._must_be_storable = env, must_be_storable
        self._given: Any = None
        self._state: Any = None
        self._observations = deque[Any](maxlen=_OBSERVATIONS_KEPT)
        self._policy: Policy | None = NO_POLICY  # None until it is made from `_given`
        self._frozen: State | None = None  # `state_dict`, once the references are out of date
        self._why_not_stored: str | None = None  # for a module
        self._step = 0

    def update(self, policy: Any, state: Any, step: int, envs: Sequence[Recorded]) -> None:
        if not callable(policy):
            raise ConfigError(
                f"run.report takes a function or a torch.nn.Module, and not {policy!r:.80}."
            )
        if (self.count or self.has_state) and self.has_state != (state is not None):
            raise ConfigError("run.report needs the state at every call, or at none.")
        self._given, self._state, self.has_state = policy, state, state is not None
        self._policy, self._frozen, self._step = None, None, step
        self._observations.extend(env.observation for env in envs if env.observation is not None)
        self.count += 1
        if self.count == 1:  # a mistake should not wait for the first checkpoint
            self._packed_state()
            if not self.is_storable and self._must_be_storable:
                cause = self._why_not_stored or "it is a function, and no torch.nn.Module"
                raise ConfigError(f"publish.model_name: the policy cannot be stored: {cause}.")

    def policy(self, step: int) -> Policy:
        if self._policy is None:
            if isinstance(self._given, nn.Module):
                seen = list(self._observations) or [self._env.observation_space.sample()]
                self._policy, self._why_not_stored = module.freeze(
                    self._given, self._env, seen, step
                )
            else:
                self._policy = FunctionPolicy(self._given, step=step)
            self._policy.check(self._env)
        return self._policy

    @property
    def is_storable(self) -> bool:
        return isinstance(self.policy(self._step), OnnxPolicy)

    def weights(self) -> dict[str, Weights]:
        """A module's weights. Otherwise a hash of the state, where infinities may be meant."""
        if self._frozen:
            return dict(self._frozen["weights"])
        if isinstance(self._given, nn.Module):
            return {"policy": module.weights_of(self._given)}
        digest = hashlib.sha256()
        for part in _as_bytes(self._packed_state()):
            digest.update(part)
        return {"state": {"sha256": np.frombuffer(digest.digest(), np.uint8)}}

    def notes(self) -> list[Note]:
        if not self._why_not_stored:
            return []
        text = f"The last policy was judged, and none was stored: {self._why_not_stored}."
        return [Note("policy_not_stored", text)]

    def freeze(self, step: int) -> None:
        self._policy = self._policy if step == self._step else None
        self._step = step
        self._frozen = self.state_dict()

    def _packed_state(self) -> Any:
        try:
            return pack(self._state)
        except NotData as error:
            raise ConfigError(
                f"run.report: {error}. A state holds arrays, tensors, numbers and text, in lists "
                "and dicts. For a module or an optimiser, give its state_dict()."
            ) from None

    def state_dict(self) -> State:
        return self._frozen or {
            "state": self._packed_state(),
            "policy": self.policy(self._step).state_dict(),
            "weights": self.weights(),
        }

    def load_state_dict(self, state: State) -> None:
        self._frozen, self.has_state = state, True
        self._policy = OnnxPolicy.from_state(state["policy"], ()) if state["policy"] else NO_POLICY
        self._policy.check(self._env)


def _as_bytes(packed: Any) -> Iterator[bytes]:
    if isinstance(packed, dict | list):
        for part in packed.values() if isinstance(packed, dict) else packed:
            yield from _as_bytes(part)
    else:
        yield packed.tobytes() if isinstance(packed, np.ndarray) else repr(packed).encode()
