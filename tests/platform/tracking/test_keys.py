import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.utils.validation import _validate_metric, _validate_param, _validate_tag

from wayout.platform.storage.metrics_log import make_metrics_row
from wayout.platform.tracking.keys import encode_key
from wayout.platform.tracking.mlflow_writer import MlflowWriter
from wayout.platform.tracking.tracker import Tracker

KEYS = [
    "good",
    "a.#",
    "a.$",
    "a._",
    "a//b",
    "../a",
    "/",
    "",
    "é\n",
    "k" * 250,
    "k" * 251,
    "k" * 252,
]


@given(st.text("ab./# \n\0é") | st.integers(245, 255).map(lambda length: "k" * length))
def test_mlflow_accepts_every_encoded_key(key):
    encoded = encode_key(key)
    assert _validate_param(encoded, "1").key == _validate_tag(encoded, "1").key == encoded
    _validate_metric(encoded, 1.0, 0, 0)


def test_forbidden_keys_lose_no_value(store):
    values = {key: index for index, key in enumerate(KEYS)}
    for params in (values, dict.fromkeys(KEYS, "changed \0\udc80")):
        with Tracker(store.uri, "keys") as tracker:
            tracker.wait_until_ready()
            tracker.open_run(
                "keys", "n" * 300, params, {key: str(value) for key, value in values.items()}
            )
            tracker.log_metrics("keys", [make_metrics_row(1, values | {"no value": None})])
            tracker.close_run("keys", "FINISHED", {"closing #": "yes"})
            assert tracker.finish() is None
    run = store.client.get_run(tracker.run_ids["keys"])
    expected = {encode_key(key): index for key, index in values.items()}
    assert len(expected) == len(KEYS)
    assert (run.info.status, run.data.metrics) == ("FINISHED", expected)
    assert run.data.params == {key: str(index) for key, index in expected.items()}
    assert run.data.tags.items() >= run.data.params.items()
    assert run.data.params["good"] == "0"
    assert json.loads(run.data.tags["wayout.encoded_keys"])[encode_key("a.#")] == "a.#"


def test_rejected_param_does_not_block_other_writes(store, monkeypatch):
    log_batch = MlflowClient.log_batch

    def reject_one_param(client, run_id, metrics=(), params=(), tags=()):
        if any(param.key == "b" for param in params):
            raise MlflowException.invalid_parameter_value("b is rejected")
        log_batch(client, run_id, metrics, params, tags)

    monkeypatch.setattr(MlflowClient, "log_batch", reject_one_param)
    writer = MlflowWriter(store.uri, "keys")
    with pytest.raises(ValueError, match="b is rejected"):
        writer.open_run("rejected", "name", dict.fromkeys("abc", 1), {}, None, ".", [], False)
    writer.log_metrics("rejected", [make_metrics_row(1, {"loss": 2.0})])
    writer.close_run("rejected", "FINISHED", {})
    run = store.client.get_run(writer.run_ids["rejected"])
    assert (run.info.status, run.data.metrics) == ("FINISHED", {"loss": 2.0})
    assert run.data.params == {"a": "1", "c": "1"}
