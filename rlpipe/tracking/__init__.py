"""Copies run and study folders to MLflow, and reads from it. No other package imports MLflow."""

import os

# MLflow reads these on import. They are set here because only this package imports it.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
