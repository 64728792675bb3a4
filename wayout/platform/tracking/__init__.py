"""MLflow tracking. No other code imports MLflow."""

import os

# MLflow would otherwise send telemetry and download its model catalog.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
