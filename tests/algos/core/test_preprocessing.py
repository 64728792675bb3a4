import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from lamp_envs import LAMPS, LampEnv, make_image_space

from wayout import InputError
from wayout.algos.core.episode_metrics import EpisodeTracker, summarize_episodes
from wayout.algos.core.preprocessing import ActionCodec, ObservationCodec
from wayout.algos.core.space_trees import deserialize_space, serialize_space
from wayout.algos.dqn.settings import DQNSettings
from wayout.algos.registry import ALGORITHMS, check_action_support
from wayout.envs.core.factory import GymnasiumVectorEnv

INF = np.inf
GENERAL_ALGORITHMS = ["dqn", "ddpg", "rllib:PPO", "rllib:SAC", "rllib:DQN"]


@pytest.mark.parametrize(
    ("space", "value", "expected", "expected_in_version_1"),
    [
        (make_image_space(1, 1, 1), 51, 0.2, 51),
        (make_image_space(1, 1, dtype=np.float32), 51, 0.2, 51),
        (make_image_space(1, 1, dtype=np.uint16, high=65535), 13107, 0.2, 13107),
        (make_image_space(1, high=1), 1, 1, 1),
        (spaces.Box(0, 30, (1,)), 6, 6, 6),
    ],
)
def test_nested_pixels_are_scaled(space, value, expected, expected_in_version_1):
    nested = spaces.Dict(sensors=spaces.Tuple([space]))
    batch = {"sensors": (np.full((1, *space.shape), value, space.dtype),)}
    assert ObservationCodec(nested, None).encode(batch).item() == pytest.approx(expected)
    assert ObservationCodec(nested, None, 1).encode(batch).item() == expected_in_version_1


@pytest.mark.parametrize(
    ("shape", "channel_order", "version", "expected"),
    [
        ((16, 20, 3), "auto", 2, (3, 16, 20)),
        ((3, 16, 20), "auto", 2, (3, 16, 20)),
        ((3, 16, 16), "auto", 1, (16, 3, 16)),
        ((7, 7, 20), "auto", 2, (20, 7, 7)),
        ((20, 7, 7), "auto", 2, (20, 7, 7)),
        ((5, 7, 20), "last", 2, (20, 5, 7)),
        ((16, 20), "auto", 2, (1, 16, 20)),
        ((4, 16, 20, 3), "auto", 2, (12, 16, 20)),
    ],
)
def test_image_shape_is_channels_first(shape, channel_order, version, expected):
    settings = DQNSettings(conv=[(4, 3, 1)], image_channels=channel_order)
    codec = ObservationCodec(make_image_space(*shape), settings, version)
    assert [image.image_shape for image in codec.images] == [expected]


def test_image_beside_vector_stays_bytes():
    space = spaces.Dict(camera=make_image_space(3, 3), lamps=LAMPS)
    codec = ObservationCodec(space, DQNSettings(conv=[(4, 3, 1)]))
    pixels = np.arange(9, dtype=np.uint8)
    (row,) = codec.encode({"camera": pixels.reshape(1, 3, 3), "lamps": np.array([[0.5, 0, 1]])})
    assert (row.dtype, row.shape) == (codec.make_zero_row().dtype, codec.make_zero_row().shape)
    assert row[:12].view(np.float32).tolist() == [0.5, 0, 1]
    assert row[12:].tolist() == [*pixels, 0, 0, 0]


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0.5, 8, [[0.5], [3], [8]]),
        (0, INF, [[0, 0], [3, 0], [10, 1]]),
        (0, np.finfo(np.float32).max, [[0, 0], [3, 0], [10, 1]]),
        (-INF, 5, [[-10, 1], [3, 0], [5, 0]]),
        (-INF, INF, [[-10], [3], [10]]),
    ],
)
def test_infinities_are_replaced(low, high, expected):
    codec = ObservationCodec(spaces.Box(low, high, (1,)), None)
    assert codec.encode(np.array([[-INF], [3], [INF]], np.float32)).tolist() == expected


@pytest.mark.parametrize(
    ("space", "ignored_keys", "message"),
    [
        (
            LampEnv("nested").observation_space,
            ["tracks"],
            r"observation\['mission'\] is a MissionSpace.*"
            r"algorithm.ignore_observations=\[tracks, mission, sensors.0\]",
        ),
        (spaces.Text(5), [], "observation is a Text.*ObservationWrapper"),
        (spaces.Dict(lamps=LAMPS), "lamp", "no key 'lamp'.*'lamps'"),
        (spaces.Dict(lamps=LAMPS), ["lamps"], "no observation is left"),
    ],
)
def test_unsupported_observations_are_named(space, ignored_keys, message):
    with pytest.raises(InputError, match=message):
        DQNSettings(ignore_observations=ignored_keys).check_observations(space)


@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiBinary(3),
        spaces.MultiBinary([3]),
        spaces.Discrete(3, start=-1, dtype=np.int32),
        spaces.MultiDiscrete([[3], [2]], np.int32, start=[[-1], [4]]),
        LampEnv("nested").observation_space,
    ],
)
def test_space_survives_json_form(space):
    assert deserialize_space(serialize_space(space)) == space


def test_joint_index_enumerates_multi_discrete_actions():
    codec = ActionCodec(spaces.MultiDiscrete([3, 2], start=[-1, 4]))
    expected = [[-1, 4], [-1, 5], [0, 4], [0, 5], [1, 4], [1, 5]]
    assert codec.decode(np.arange(codec.size)[:, None]).tolist() == expected


@pytest.mark.parametrize(
    ("space", "supported_count"),
    [
        (spaces.Discrete(5000), 4),
        (spaces.MultiDiscrete([3, 2]), 4),
        (spaces.MultiBinary(70), 1),
        (spaces.Box(-1, 1, (2,)), 3),
        (spaces.Box(0, 4, (2,), np.int64), 2),
        (spaces.Box(-INF, INF, (2,)), 0),
        (spaces.Dict(move=spaces.Discrete(2)), 0),
    ],
)
def test_action_space_error_names_only_supporting_algorithms(space, supported_count):
    errors = {}
    for name in GENERAL_ALGORITHMS:
        try:
            check_action_support(ALGORITHMS[name](name=name), space)
        except InputError as error:
            errors[name] = str(error).removeprefix(name)
    supported = set(GENERAL_ALGORITHMS) - errors.keys()
    assert len(supported) == supported_count
    for message in errors.values():
        assert {name for name in GENERAL_ALGORITHMS if name in message} == supported


class ScriptedEnv(gymnasium.Env):
    """Reports one of `infos` at each step, and terminates after the last."""

    observation_space = action_space = spaces.Discrete(1)

    def __init__(self, infos, reward=0.0):
        self.infos, self.reward = list(infos), reward

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        info = self.infos.pop(0)
        return 0, self.reward, not self.infos, False, info


def run_episodes(scripted_envs):
    env_count = len(scripted_envs)
    envs = GymnasiumVectorEnv(iter(scripted_envs).__next__, env_count)
    envs.reset()
    tracker, terminated = EpisodeTracker(env_count), np.zeros(env_count, bool)
    while not terminated.all():
        _, rewards, terminated, _, info = envs.step(np.zeros(env_count, int))
        tracker.add_step(rewards, info)
    return tracker.get_records(np.arange(env_count), terminated)


@pytest.mark.parametrize("convert", [bool, np.bool_, float, int, np.float32, np.atleast_1d])
def test_success_flag_of_any_type_is_counted(convert):
    success, failure = {"is_success": convert(True)}, {"is_success": convert(False)}
    scripts = [[{}, success], [success, {}], [success, failure], [{}, {"is_success": None}]]
    records = run_episodes([ScriptedEnv(infos) for infos in scripts])
    assert [record.get("success") for record in records] == [1, 1, 0, None]
    assert summarize_episodes(records)["success_rate"] == 0.5


def test_info_metric_is_averaged_over_episodes_that_report_it():
    tracker = EpisodeTracker(3)
    tracker.add_step(np.zeros(3), {"info_metrics": {"info/energy": np.array([2, np.nan, 4])}})
    records = tracker.get_records(np.arange(3), np.ones(3, bool))
    assert [record.get("info/energy") for record in records] == [2, None, 4]
    assert summarize_episodes(records)["info/energy"] == 3


@pytest.mark.parametrize("reward", [np.nan, INF, -INF])
def test_non_finite_reward_is_named(reward):
    with pytest.raises(InputError, match=f"a reward of {reward} at step 1"):
        run_episodes([ScriptedEnv([{}]), ScriptedEnv([{}], reward)])
