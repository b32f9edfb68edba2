"""The console, the journal, and the journal's copy in MLflow."""

import os

# Here, because nothing else may import mlflow, and it reads these while it is imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
