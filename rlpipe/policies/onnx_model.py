"""An ONNX model as a policy. docs/shipping.md has its inputs and outputs."""

import hashlib
import json
import math
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import PolicyInputs
from rlpipe.core.protocols import Array, State
from rlpipe.envs.actions import action_kind, choices_in
from rlpipe.envs.make import Env
from rlpipe.envs.spaces import Observations, Space, describe, layout, rebuild
from rlpipe.policies.actions import ARRAY_SPACES, require_action_in
from rlpipe.policies.exported import Exported
from rlpipe.policies.flat_actions import is_nested, layout_of, shape_and_dtype, unflatten

KIND = "onnx"


class OnnxPolicy:
    """Runs one observation at a time, on one thread. Its memory is the model's `next_state`."""

    foreign_code = ()

    def __init__(
        self, model: bytes, name: str = "The model", step: int = 0, sha256: str | None = None
    ) -> None:
        self.step, self.sha256 = step, sha256 or hashlib.sha256(model).hexdigest()
        self._model, self._name = model, name
        self._session = _open_session(model, name)
        shapes = {own.name: tuple(own.shape) for own in self._session.get_inputs()}
        self._outputs = ["action", "next_state"] if "state" in shapes else ["action"]
        self._check_names(shapes, [own.name for own in self._session.get_outputs()])
        self._has_fixed_batch = shapes["observation"][0] == 1
        self._observation_shape = shapes["observation"][1:]
        self._mask_size, self._state_size = (
            shapes[key][1] if key in shapes else 0 for key in ("action_mask", "state")
        )
        self.needs_masks = bool(self._mask_size)
        about = self._session.get_modelmeta().custom_metadata_map
        self._layout: str | None = about.get("rlpipe.observation_layout")
        self._observations: Observations | None = None  # without it, they must come as arrays
        if description := about.get("rlpipe.observation_space"):
            self._observations = Observations(rebuild(json.loads(description)))
        self._action_layout: str | None = about.get("rlpipe.action_layout")
        self.action_space: Space | None = None
        if description := about.get("rlpipe.action_space"):
            self.action_space = rebuild(json.loads(description))

    @classmethod
    def from_file(cls, path: Path, trusted: Container[str] = ()) -> "OnnxPolicy":
        """An ONNX model holds no code, so it needs no trust."""
        from rlpipe.policies.onnx_file import read_model  # imports onnx

        return cls(read_model(path), str(path))

    def _check_names(self, shapes: dict[str, tuple[Any, ...]], outputs: list[str]) -> None:
        if shapes.keys() - {"action_mask", "state"} != {"observation"} or not (
            {*self._outputs} <= {*outputs}
        ):
            raise ConfigError(
                f"{self._name} takes {', '.join(shapes) or 'nothing'} and gives "
                f"{', '.join(outputs)}. A policy takes observation and gives action, perhaps "
                "with action_mask, and with state and next_state."
            )
        for key, shape in shapes.items():
            has_batch = shape and (shape[0] == 1 or not isinstance(shape[0], int))
            has_sizes = all(isinstance(size, int) for size in shape[1:])
            if not (has_batch and has_sizes and (key == "observation" or len(shape) == 2)):
                raise ConfigError(
                    f"{self._name}: its input {key} has the shape {list(shape)}. The first size "
                    "must be free or 1, for the batch, and the others fixed."
                )

    def check(self, env: Env) -> None:
        seen, actions = env.observation_space, env.action_space
        observations = Observations(seen)
        if misfit := self._misfit(seen, actions):
            raise ConfigError(
                f"{self._name} was not made for observations in {seen} and actions in "
                f"{actions}: {misfit}."
            )
        self._observations, self.action_space = observations, actions

    def _misfit(self, seen: Space, actions: Space) -> str | None:
        is_box, taken = isinstance(seen, spaces.Box), self._observation_shape
        flat = (spaces.flatdim(seen),)
        if taken not in (flat, seen.shape if is_box else flat) and (taken, flat) != ((), (1,)):
            return f"it takes observations of shape {list(taken)}"
        if self._layout and not is_box and self._layout != layout(seen):
            return f"it takes the columns {self._layout}"
        action = self._run_on_zeros(1)[0]
        if self._action_layout and self._action_layout != layout_of(actions):
            return f"it gives the columns {self._action_layout}"
        is_known = isinstance(actions, ARRAY_SPACES) or action_kind(actions)
        if not is_known or action.size != math.prod(shape_and_dtype(actions)[0]):
            is_scores = isinstance(actions, spaces.Discrete) and action.size == actions.n
            advice = ". If those are scores, export it with an argmax" if is_scores else ""
            return f"it gives {action.size} numbers for an observation{advice}"
        if isinstance(actions, spaces.Box) and actions.low.dtype.kind == "f" != action.dtype.kind:
            return "its actions are whole numbers"
        if self.needs_masks and self._mask_size != sum(choices_in(actions)):
            return f"its mask has {self._mask_size} actions"
        return None

    def act(self, inputs: PolicyInputs) -> tuple[Sequence[Any], Sequence[Any]]:
        actions, memories = [], []
        for row, observation in enumerate(inputs.observations):
            given = {"observation": self._encode(observation)}
            if self.needs_masks:
                assert inputs.masks is not None
                given["action_mask"] = np.asarray(inputs.masks[row], bool)[None]
            if self._state_size:
                memory = inputs.memories[row]
                first = np.zeros((1, self._state_size), np.float32)
                given["state"] = first if memory is None else memory
            batch, *next_state = self._run(given)
            action = batch[0] if batch.shape[:1] == (1,) else batch
            if self.action_space is not None:
                if is_nested(self.action_space):
                    action = unflatten(self.action_space, action)
                action = require_action_in(self.action_space, action, self._name, self.step > 0)
            elif action.ndim == 0 and action.dtype.kind == "i":
                action = int(action)
            actions.append(action)
            memories.append(next_state[0] if next_state else None)
        return actions, memories

    def _encode(self, observation: Any) -> Array:
        if self._observations:
            observation = self._observations.encode([observation])
        try:
            return np.asarray(observation, np.float32).reshape(1, *self._observation_shape)
        except (TypeError, ValueError):
            raise ConfigError(
                f"{self._name} takes an array of shape {list(self._observation_shape)}. To have "
                "other observations flattened for it, use load_policy(..., env=...)."
            ) from None

    def _run(self, given: dict[str, Array]) -> list[Array]:
        try:
            return list(self._session.run(self._outputs, given))
        except Exception as error:  # onnxruntime's have no base class of their own
            raise ConfigError(f"{self._name} cannot be run: {_one_line(error)}") from error

    def _run_on_zeros(self, batch: int) -> list[Array]:
        given: State = {"observation": np.zeros((batch, *self._observation_shape), np.float32)}
        if self.needs_masks:
            given["action_mask"] = np.ones((batch, self._mask_size), bool)
        if self._state_size:
            given["state"] = np.zeros((batch, self._state_size), np.float32)
        return self._run(given)

    def exported(self) -> Exported:
        if self._has_fixed_batch:
            return self._with_any_batch_size().exported()
        action = self._run_on_zeros(2)[0]
        shapes = self._observation_shape, action.shape[1:]
        sizes = self._mask_size, self._state_size
        return Exported(
            self._model, *shapes, action.dtype, self._layout, *sizes, self._action_layout
        )

    def _with_any_batch_size(self) -> "OnnxPolicy":
        from rlpipe.policies.onnx_file import with_any_batch_size  # imports onnx

        refusal = f"{self._name} works only on a batch of 1, and an exported model takes any batch."
        try:
            freed = OnnxPolicy(with_any_batch_size(self._model), self._name)
            if freed._run_on_zeros(2)[0].shape[:1] == (2,):
                return freed
        except ConfigError as error:
            raise ConfigError(refusal) from error
        raise ConfigError(refusal)

    def state_dict(self) -> State:
        model = np.frombuffer(self._model, np.uint8)
        state = {"kind": KIND, "model": model, "step": self.step, "sha256": self.sha256}
        return state | {"observations": self._observations and describe(self._observations.space)}

    @classmethod
    def from_state(cls, state: State, trusted: Container[str]) -> "OnnxPolicy":
        policy = cls(state["model"].tobytes(), step=state["step"], sha256=state["sha256"])
        if state["observations"]:
            policy._observations = Observations(rebuild(state["observations"]))
        return policy


def _open_session(model: bytes, name: str) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # its errors are raised too
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's have no base class of their own
        raise ConfigError(f"{name} cannot be loaded as ONNX: {_one_line(error)}") from error


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
