"""A resume imports the user modules that a stored spec names only if they are allowed."""

import sys
from pathlib import Path

import pytest
from toy_envs import make_guess_spec
from typer.testing import CliRunner

import wayout
from wayout.platform.cli.commands import app
from wayout.platform.cluster.job_package import build_job_package, copy_user_modules

WRAPPER_SOURCE = """
from gymnasium.vector import VectorRewardWrapper

class DoubleReward(VectorRewardWrapper):
    def rewards(self, rewards):
        return 2 * rewards
"""


@pytest.fixture
def wrapper_module(monkeypatch):
    Path("double_reward.py").write_text(WRAPPER_SOURCE)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("double_reward", None)


def test_resume_needs_allow_import_and_prints_it_in_the_next_command(store, wrapper_module):
    wayout.train(make_guess_spec(50), {"task.wrappers": ["double_reward:DoubleReward"]}, out="run")
    del sys.modules["double_reward"]
    arguments = ["resume", "run", "stop.steps=100"]

    refused = CliRunner().invoke(app, arguments)
    assert (refused.exit_code, "double_reward" in sys.modules) == (2, False)
    assert "add --allow-import double_reward" in refused.stderr

    allowed = CliRunner().invoke(app, [*arguments, "--allow-import", "double_reward"])
    assert "Trained for 100 steps" in allowed.stdout
    assert "wayout evaluate run --allow-import double_reward" in allowed.stdout


def test_job_receives_the_module_and_the_permission(wrapper_module):
    (job_directory := Path("job")).mkdir()
    copy_user_modules([], ["double_reward"], job_directory)
    assert (job_directory / "double_reward.py").read_text() == WRAPPER_SOURCE
    options = {"run": "/shared/run", "overrides": None, "trust_pickles": False}
    job = build_job_package("resume", options | {"allow_imports": ["double_reward"]}, job_directory)
    assert job.format_arguments() == "resume /shared/run --allow-import double_reward"
