import numpy as np
from lamp_training import make_spec, open_algorithm


def test_twin_critic_is_initialized_from_perturbed_copy_of_saved_critic():
    with open_algorithm(make_spec("vector", "continuous", twin_critics=True)) as algorithm:
        saved = {name: 1 + value for name, value in algorithm.export_policy().get_weights().items()}
        assert algorithm.initialize_from(saved) == []
        weights = algorithm.get_training_state()["learner"]["networks"]
    np.testing.assert_array_equal(weights["target_critics.1.weight1"], saved["critics.0.weight1"])
    assert 0 < np.abs(weights["critics.1.weight0"] - saved["critics.0.weight0"]).max() < 0.1
