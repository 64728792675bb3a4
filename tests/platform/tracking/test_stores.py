import signal
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from support import (
    PROJECT_ROOT,
    WAYOUT,
    TrackingStore,
    find_free_port,
    is_url_reachable,
    start_background_process,
    start_mlflow_server,
    wait_until,
)
from toy_envs import make_guess_spec

import wayout
from wayout.common.files import dump_yaml
from wayout.platform.storage.metrics_log import read_metrics_rows


def count_metrics_rows():
    return len(read_metrics_rows(Path("run")))


def test_concurrent_commands_create_one_store(tmp_path):
    Path("spec.yaml").write_text(dump_yaml(make_guess_spec()))
    with (
        start_background_process(WAYOUT, "train", "spec.yaml", "--out", "a", fork=True) as first,
        start_background_process(WAYOUT, "train", "spec.yaml", "--out", "b", fork=True) as second,
    ):
        assert (first.wait(120), second.wait(120)) == (0, 0)
    store = TrackingStore(f"sqlite:///{tmp_path}/runs/mlflow.db")
    assert [store.get_run(name).info.status for name in "ab"] == ["FINISHED"] * 2


@pytest.fixture
def server_port(tmp_path):
    with start_mlflow_server(tmp_path, port := find_free_port()) as uri:
        TrackingStore(uri).client.search_experiments()  # a server's first response is slow
        yield port


def test_every_metric_arrives_after_an_outage_or_on_resume(server_port):
    port = find_free_port()
    store = TrackingStore(f"http://127.0.0.1:{port}")

    @contextmanager
    def start_proxy():
        with start_background_process(
            sys.executable, PROJECT_ROOT / "tests/relay.py", port, server_port
        ):
            wait_until(lambda: is_url_reachable(f"{store.uri}/health"))
            yield

    spec = make_guess_spec(10**6, step_delay=0.002) | {"tracking": {"uri": store.uri}}
    Path("spec.yaml").write_text(dump_yaml(spec))
    with ExitStack() as stack:
        with start_proxy():
            command = stack.enter_context(
                start_background_process(WAYOUT, "train", "spec.yaml", "--out", "run", fork=True)
            )
            wait_until(lambda: count_metrics_rows() > 15)
            run_id = store.get_run("run").info.run_id
        initial_row_count = count_metrics_rows()
        wait_until(lambda: count_metrics_rows() > initial_row_count + 10)
        outage_row_count = count_metrics_rows()
        with start_proxy():
            wait_until(
                lambda: len(store.get_metric_steps(run_id, "train/episodes")) > outage_row_count
            )
        initial_row_count = count_metrics_rows()
        wait_until(lambda: count_metrics_rows() > initial_row_count + 3)
        command.send_signal(signal.SIGINT)
        assert command.wait(60) == 130
        assert "MLflow is missing part of this run" in command.read_output()
    with start_proxy():
        steps = read_metrics_rows(Path("run"))[-1]["step"] + 100
        wayout.resume("run", {"stop.steps": steps})
        assert (
            store.get_metric_steps(run_id, "train/episodes")
            == [row["step"] for row in read_metrics_rows(Path("run"))][:-1]
        )
        assert store.get_run("run").info.status == "FINISHED"
        assert wayout.load_policy("run").act([1]) == 1


def test_unreachable_server_is_reported_before_training(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{find_free_port()}")
    with pytest.raises(wayout.InputError, match=r"me:\*\*\*@.* cannot be reached"):
        wayout.train(make_guess_spec())
    assert not list(Path().iterdir())
