"""The MLflow pyfunc wrapper of an ONNX policy.

It is copied into each published model, so it imports nothing from rlpipe.
"""

from typing import Any

import mlflow
import numpy as np
import onnxruntime


class Policy(mlflow.pyfunc.PythonModel):  # type: ignore[misc,name-defined]
    def load_context(self, context: Any) -> None:
        path = context.artifacts["onnx"]
        self._session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def predict(self, context: Any, model_input, params: Any = None) -> Any:  # type: ignore[no-untyped-def]
        """Takes an array of observations, or a dict if the model has a mask or a state too."""
        given = model_input if isinstance(model_input, dict) else {"observation": model_input}
        types = {name: bool if name == "action_mask" else np.float32 for name in given}
        outputs = self._session.run(None, {k: np.asarray(given[k], types[k]) for k in given})
        return outputs[0] if len(outputs) == 1 else {"action": outputs[0], "next_state": outputs[1]}


mlflow.models.set_model(Policy())
