"""Fine-tuning: the weights of a stored policy as the initial weights of a new run."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from wayout.algos.core.algorithm import BuildOptions, TrainableAlgorithm
from wayout.algos.core.observation_fields import PREPROCESSING_VERSION
from wayout.common.errors import InputError, prefix_errors
from wayout.common.notices import log_once
from wayout.common.serialization import read_arrays
from wayout.platform.config.loader import INITIAL_WEIGHTS_FILE
from wayout.platform.config.spec import Spec
from wayout.platform.evaluation.agent_loader import open_policy_file
from wayout.platform.storage.integrity import compute_checksum


@contextmanager
def fetch_initial_weights(spec: Spec) -> Iterator[None]:
    """Sets `spec.init_from.weights` to a temporary copy of the policy, which `store_spec` copies.

    Only arrays are read, so none of the policy's user modules is imported.
    """
    if (init_from := spec.init_from) is None:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="wayout-") as temporary_directory:
        copy_path = Path(temporary_directory, INITIAL_WEIGHTS_FILE)
        with (
            prefix_errors("init_from"),
            open_policy_file(init_from.weights or init_from.source) as path,
        ):
            read_arrays(path, "policy")  # reports a damaged file under its own name
            copy_path.write_bytes(path.read_bytes())
        init_from.weights, init_from.sha256 = copy_path, compute_checksum(copy_path)
        check_initial_algorithm(spec)
        yield


def check_initial_algorithm(spec: Spec) -> None:
    """Raises InputError if another algorithm trained the initial weights."""
    if spec.init_from and spec.init_from.weights:
        name = read_arrays(spec.init_from.weights, "policy")["algorithm"]["name"]
        if name != spec.algorithm.name:
            raise InputError(
                f"init_from: {spec.init_from.source} was trained with {name}, "
                f"and algorithm.name is {spec.algorithm.name}"
            )


def select_preprocessing_version(spec: Spec) -> int:
    """Returns the version that the initial weights were trained with, so that their inputs match.

    Version 1 has no `encoder` and no `image_channels`, so a spec with either gets the current one.
    """
    settings = spec.algorithm.get_preprocessing()
    needs_current = settings.encoder or settings.image_channels != "auto"
    if needs_current or not (spec.init_from and spec.init_from.weights):
        return PREPROCESSING_VERSION
    return read_arrays(spec.init_from.weights, "policy").get("preprocessing_version", 1)


def check_initial_weights(spec: Spec) -> None:
    """Logs the layers that do not fit, and raises InputError if none fits.

    It builds the algorithm without runners, so Ray must be running if the algorithm `needs_ray`.
    """
    if spec.init_from is None:
        return
    check_initial_algorithm(spec)
    options = BuildOptions(seed=0, preprocessing_version=select_preprocessing_version(spec))
    algorithm = spec.algorithm.build_algorithm(*spec.task.get_env_arguments(), options)
    try:
        unmatched_layers = load_initial_weights(algorithm, spec)
    finally:
        algorithm.stop()
    outcome = "all layers fit"
    if unmatched_layers:
        outcome = f"these layers do not fit and start untrained: {', '.join(unmatched_layers)}"
    log_once(f"Initializing from {spec.init_from.source}; {outcome}.")


def load_initial_weights(algorithm: TrainableAlgorithm, spec: Spec) -> list[str]:
    """Copies the weights of `spec.init_from` into `algorithm`. Returns the unmatched layers."""
    assert spec.init_from and spec.init_from.weights
    weights = read_arrays(spec.init_from.weights, "policy")["weights"]
    unmatched_layers = _get_layer_names(algorithm.initialize_from(weights))
    loaded = algorithm.export_policy().get_weights()
    # An output layer's bias has the same shape in any network, so whole layers are compared.
    differing = (name for name in loaded if not np.array_equal(loaded[name], weights.get(name, ())))
    if set(_get_layer_names(differing)) == set(_get_layer_names(loaded)):
        raise InputError(
            f"init_from: no layer of {spec.init_from.source} has the shape that this spec needs; "
            "use that run's algorithm.hidden and sensor settings, which are in its spec.yaml"
        )
    return unmatched_layers


def _get_layer_names(parameter_names: Iterable[str]) -> list[str]:
    """Maps `policy.bias0` to `policy.layer0` and `encoder.fc.weight` to `encoder.fc`."""
    names = (re.sub(r"(weight|bias)(?=\d+$)", "layer", name) for name in parameter_names)
    return list(dict.fromkeys(re.sub(r"\.(weight|bias)$", "", name) for name in names))
