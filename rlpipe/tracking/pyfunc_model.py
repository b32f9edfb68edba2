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

    def predict(self, context: Any, model_input: np.ndarray, params: Any = None) -> Any:
        return self._session.run(None, {"observation": np.asarray(model_input, np.float32)})[0]


mlflow.models.set_model(Policy())
