"""Lets a job's shell find the Python that Ray runs on, which need not be on its PATH."""

import os
import sys

PYTHON_VARIABLE = "WAYOUT_PYTHON"
PYTHON_COMMAND = f'"${{{PYTHON_VARIABLE}:-python}}"'


def export_python_path() -> None:
    os.environ[PYTHON_VARIABLE] = sys.executable
