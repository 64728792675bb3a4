import gymnasium
import numpy as np
import pytest
from plans import make_plan

from wayout import InputError
from wayout.algos.core.preprocessing import ActionCodec, ObservationCodec
from wayout.algos.ddpg.networks import build_networks
from wayout.algos.ddpg.settings import DDPGSettings
from wayout.algos.dqn.settings import DQNSettings
from wayout.algos.nn.networks import get_weights, seed_torch
from wayout.algos.off_policy.policy import GreedyPolicy
from wayout.envs.core.task_info import get_task_info

SHORT_HALL, LONG_HALL = (make_plan(*["E" + "." * width + "E"] * 3) for width in (20, 40))
TRAINED_FIRE, OTHER_FIRE = {"speed": 0.3}, {"speed": 0.1, "smoke_lead": 2}


def make_envs(plan, fire, **arguments):
    return gymnasium.make_vec("wayout/Evacuation-v0", 8, map=plan, fire=fire, **arguments)


def make_policy(envs):
    """Returns a policy for the task of `envs`, with the same random weights for any task."""
    settings, task_info = DDPGSettings(memory="fire", hidden=[8]), get_task_info(envs)
    fire_model, space = settings.build_task_model(task_info), task_info.observation_space
    observation_codec = ObservationCodec(settings.make_wrapper(space, fire_model).space, settings)
    with seed_torch(0):
        networks = build_networks(
            settings, observation_codec, ActionCodec(task_info.action_space), "policy"
        )
    weights = {
        f"{prefix}.{name}": values
        for prefix, network in networks.items()
        for name, values in get_weights(network).items()
    }
    return GreedyPolicy(settings, space, task_info.action_space, weights, fire_model)


def compute_first_actions(policy, envs):
    env_indices = np.arange(envs.num_envs)
    policy.reset_envs(env_indices)
    return policy.act_batch(envs.reset(seed=0)[0], env_indices)


def test_policy_takes_new_plan_and_robot_but_keeps_trained_fire_law():
    policy = make_policy(make_envs(SHORT_HALL, TRAINED_FIRE))
    policy = GreedyPolicy.from_state(policy.settings, policy.get_state())
    envs = make_envs(LONG_HALL, OTHER_FIRE, max_move=0.4)
    policy.set_task_info(get_task_info(envs))
    actions = compute_first_actions(policy, envs)
    with_trained_law = make_policy(make_envs(LONG_HALL, TRAINED_FIRE, max_move=0.4))
    np.testing.assert_array_equal(actions, compute_first_actions(with_trained_law, envs))
    assert not np.allclose(actions, compute_first_actions(make_policy(envs), envs))


@pytest.mark.parametrize(
    ("settings", "message"),
    [(DDPGSettings(memory="fire"), "task.fire"), (DQNSettings(memory="map"), "task.view")],
)
def test_memory_refuses_other_tasks(settings, message):
    with pytest.raises(InputError, match=message):
        settings.check_task(get_task_info(make_envs(SHORT_HALL, None)))
