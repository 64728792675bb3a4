import copy
from unittest import mock

import pytest
import torch
from support import are_equal

from wayout.algos.nn.adam import Adam
from wayout.algos.nn.networks import MLP, flatten_parameters
from wayout.algos.nn.update_compilation import TracedFunction
from wayout.platform.config.loader import load_spec
from wayout.platform.training.trainer import build_algorithm


@pytest.mark.parametrize("clip", [None, 0.1])
def test_traced_update_matches_eager_update(clip):
    torch.manual_seed(0)
    initial_network, inputs = MLP([3, 8, 2], layer_norm=True), torch.zeros(16, 3)

    def run_training(compile_function):
        network, target_network = copy.deepcopy(initial_network), copy.deepcopy(initial_network)
        adam, target_parameters = (
            Adam(network.parameters(), 0.01, clip),
            flatten_parameters(target_network.parameters()),
        )

        def update(updates_target):
            adam.minimize(
                loss := (network(inputs) - target_network(inputs).detach() - 1).square().sum()
            )
            if updates_target:
                target_parameters.lerp_(adam.values, 0.5)
            return {"loss": loss}

        update, losses = compile_function(update), []
        for step in range(9):
            inputs.copy_(torch.randn(16, 3, generator=torch.Generator().manual_seed(step)))
            adam.scale_lr(1 / (1 + step))
            losses.append(update(step % 3 == 0)["loss"].item())
        return losses, adam.values.tolist(), target_parameters.tolist()

    assert run_training(TracedFunction) == run_training(lambda function: function)


def test_reading_a_tensor_value_is_refused():
    value = torch.ones(())
    with pytest.raises(TypeError, match="would freeze"):
        TracedFunction(lambda: {"double": value * (value + 1).item()})()


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("maze", {"learning_starts": 0, "target_every": 3}),
        ("evacuation", {"learning_starts": 0, "steps_per_update": 256, "twin_critics": True}),
        ("source-paper", {"sap_every": 10, "rap_every": 200, "simulations": 9}),
        ("source", {"envs_per_runner": 8, "sap_every": 32, "simulations": 9, "places": 30}),
        ("fire", {"envs_per_runner": 4, "learning_starts": 0, "steps_per_update": 4}),
    ],
)
def test_traced_learner_matches_eager_learner(preset, settings):
    def run_training():
        overrides = {f"algorithm.{key}": value for key, value in settings.items()}
        spec = load_spec(preset, overrides | {"resources.runners": 0, "evaluation.every_steps": 4})
        algorithm = build_algorithm(spec)
        for _ in range(10):
            algorithm.train()
        algorithm.stop()
        return algorithm.learner.get_training_state()

    def call_eagerly(self, *arguments, inputs=()):
        outputs = self._function(*arguments, *map(torch.tensor, inputs))
        return {name: value.detach() for name, value in outputs.items()}

    traced_state = run_training()
    assert min(adam["steps"] for adam in traced_state["optimisers"].values()) > 1
    with mock.patch.object(TracedFunction, "__call__", call_eagerly):
        assert are_equal(traced_state, run_training())
