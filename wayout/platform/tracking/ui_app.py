"""MLflow's server, as `wayout ui` runs it."""

from contextlib import suppress

from mlflow.server.fastapi_app import app as app

# MLflow would import this during a page's first requests. If another of them reads the database
# while its tables are half declared, every run's page fails until the server is restarted.
with suppress(ImportError):
    import mlflow.server.auth  # noqa: F401
