"""Time limits and interrupts."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support import WAYOUT, are_equal, read_weights
from toy_envs import Guess, make_guess_spec

from wayout.algos.rllib.env_runner_pool import EnvRunnerPool, RunnerError
from wayout.common.strict_json import format_json
from wayout.platform.config import stopping
from wayout.platform.config.loader import load_spec
from wayout.platform.storage.checkpoints import read_checkpoint
from wayout.platform.storage.locations import open_storage
from wayout.platform.training import trainer as trainer_module
from wayout.platform.training.trainer import Trainer


def create_trainer(directory, stop, is_interrupted=lambda: False):
    return Trainer(
        load_spec(make_guess_spec() | {"stop": stop}), open_storage(directory), is_interrupted
    )


def train_until_stopped(trainer):
    metrics = {}
    while not (trainer.get_stop_reason() or trainer.is_interrupted()):
        metrics |= trainer.run_iteration()
        trainer.save()
    trainer.close()
    return metrics


def block_at_step(monkeypatch, step_number):
    """Makes that call of `Guess.step` hang. Returns an event that is set when it does."""
    is_blocked, original_step, call_count = threading.Event(), Guess.step, 0

    def step(env, action):
        nonlocal call_count
        call_count += 1
        if call_count == step_number:
            is_blocked.set()
            threading.Event().wait(60)
            pytest.fail("the step was not aborted")
        return original_step(env, action)

    monkeypatch.setattr(Guess, "step", step)
    monkeypatch.setattr(trainer_module, "INTERRUPT_TIMEOUT_SECONDS", 0.0)
    return is_blocked


# The first validation takes calls 201 to 220.
@pytest.mark.parametrize(("step_number", "saved_steps"), [(140, 100), (210, 200)])
def test_interrupted_round_or_validation_resumes_exactly(monkeypatch, step_number, saved_steps):
    train_until_stopped(create_trainer("uninterrupted", {"steps": 300}))
    is_blocked = block_at_step(monkeypatch, step_number)
    train_until_stopped(create_trainer("run", {"steps": 300}, is_blocked.is_set))
    state = read_checkpoint(Path("run"))
    assert (state["algorithm"]["env_steps"], state["latest"]) == (saved_steps, None)

    resumed = create_trainer("run", {"steps": 300})
    while resumed.latest_metrics is None:
        resumed.run_iteration()
    assert resumed.evaluated_steps == 200
    train_until_stopped(resumed)
    states = [read_checkpoint(Path(name))["algorithm"] for name in ("run", "uninterrupted")]
    assert are_equal(*states)
    assert are_equal(read_weights("run"), read_weights("uninterrupted"))


def test_round_that_outlasts_the_time_limit_is_aborted_and_not_saved(monkeypatch):
    block_at_step(monkeypatch, 10)
    monkeypatch.setattr(trainer_module, "MIN_ROUND_GRACE_SECONDS", 0.0)
    monkeypatch.setattr(trainer_module, "get_grace_seconds", lambda _: 0.2)
    trainer = create_trainer("run", {"seconds": 1e-9})
    train_until_stopped(trainer)
    assert (trainer.get_stop_reason(), trainer.get_counters()["steps"]) == ("seconds", 0)
    assert not read_checkpoint(Path("run"))
    assert read_weights("run")


def test_runner_lost_during_an_interrupt_is_an_error_so_that_no_checkpoint_omits_it():
    group, is_interrupted = mock.Mock(), threading.Event()
    group.num_remote_workers.return_value = group.num_healthy_remote_workers.return_value = 2
    group.fetch_ready_async_reqs.return_value = [(1, "fragment")]
    pool = EnvRunnerPool(group, is_interrupted.is_set)
    assert pool.call(repr) == {1: "fragment"}
    is_interrupted.set()
    with pytest.raises(RunnerError, match="during the interrupt"):
        pool.call(repr)


def test_shortened_validation_reports_its_count_and_decides_nothing(monkeypatch):
    trainer = create_trainer("run", {"seconds": 1e6, "quality": {"mean_return": 0}})
    while trainer.latest_metrics is None:
        metrics = trainer.run_iteration()
    assert (trainer.get_stop_reason(), "eval/episodes" in metrics) == ("quality", False)
    monkeypatch.setattr(trainer_module, "get_evaluation_budget", lambda *_: 0.0)
    while trainer.evaluated_steps == 200:
        metrics = trainer.run_iteration()
    assert (
        trainer.get_stop_reason(),
        metrics["eval/episodes"],
        trainer.best_metrics["env_steps"],
    ) == (
        None,
        1,
        200,
    )


@pytest.mark.parametrize(
    ("limit", "used", "expected"), [(None, 9, None), (5, 8, 5), (600, 601, 60), (600, 100, 560)]
)
def test_evaluation_budget_is_the_unused_time_plus_a_grace_period(limit, used, expected):
    assert stopping.get_evaluation_budget(limit, used) == expected


def run_with_module(name, source, *command):
    """Runs `command` with a module that shadows any installed module of this name."""
    Path(f"{name}.py").write_text(f"import signal, time\n{source}")
    command = ["env", "PYTHONPATH=.", *command]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    return process.returncode, process.stderr


@pytest.mark.parametrize("program", [[WAYOUT], [sys.executable, "-m", "wayout"]])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_during_the_first_import_exits_with_130(program, number):
    source = f"signal.raise_signal({int(number)})"
    assert run_with_module("gymnasium", source, *program, "train", "maze") == (
        130,
        "Interrupted.\n",
    )


def test_importing_the_package_installs_no_signal_handler():
    source = "print(signal.getsignal(signal.SIGTERM).name, file=__import__('sys').stderr); exit()"
    assert run_with_module("gymnasium", source, sys.executable, "-c", "import wayout") == (
        0,
        "SIG_DFL\n",
    )


@pytest.mark.parametrize("reaction", ["time.sleep(600)", "raise OSError from None", "raise"])
def test_interrupt_exits_with_130_without_finalization_even_if_a_library_catches_it(reaction):
    source = f"""
import atexit, sys
from wayout.platform.cli.output import run_and_print
from wayout.common.signals import install_exit_handlers

def run_command():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        {reaction}

atexit.register(print, "finalized", file=sys.stderr)
install_exit_handlers()
run_and_print(run_command, print, as_json=True)
"""
    assert run_with_module("script", source, sys.executable, "script.py") == (130, "Interrupted.\n")


def test_json_output_has_no_nan_and_accepts_numpy_values():
    result = {
        "rates": [float("nan"), np.float32("inf"), (-np.inf, np.float32(0.5))],
        "nested": {np.int64(1): np.bool_(True), "array": np.array([[1.0, np.nan]])},
        "count": np.int64(3),
    }
    assert json.loads(format_json(result), parse_constant=pytest.fail) == {
        "rates": [None, None, [None, 0.5]],
        "nested": {"1": True, "array": [[1.0, None]]},
        "count": 3,
    }
