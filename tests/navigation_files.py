"""Writes small input files for the navigation task, in the current directory."""

from pathlib import Path

from PIL import Image, ImageOps

SCENARIO_HEADER = "map,start_x,start_y,start_yaw,goal_x,goal_y,reference_length\n"


def write_room(path, width=24):
    """Writes a ROS map of a walled room, with `width` x 12 cells of 0.25 m."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    ImageOps.expand(Image.new("L", (width - 2, 10), 255), 1).save(path.with_suffix(".png"))
    thresholds = "occupied_thresh: 0.65\nfree_thresh: 0.2"
    path.write_text(f"image: {path.stem}.png\nresolution: 0.25\norigin: [0, 0, 0]\n{thresholds}")
    return path


def write_scenarios(directory="data"):
    """Driving straight ahead succeeds in the first two scenarios, and collides in the third."""
    write_room(f"{directory}/maps/room.yaml")
    rows = ["1,1.5,0,3,1.5,2", "1,1.5,0,4,1.5,1", "1,1.5,3.14,4,1.5,3"]
    path = Path(directory, "scenarios.csv")
    path.write_text(SCENARIO_HEADER + "".join(f"maps/room.yaml,{row}\n" for row in rows))
    return path


def write_pedestrians(path="people.csv"):
    """Three people stand side by side at the origin for a minute."""
    rows = [f"{time},{x},{x / 10},0\n" for time in (0, 60) for x in (-1, 0, 1)]
    Path(path).write_text("time,person,x,y\n" + "".join(rows))
    return Path(path)


class StraightDriver:
    speed = 2.0

    def __init__(self, observation_space, action_space):
        pass

    def reset(self):
        pass

    def act(self, observation):
        return [self.speed, 0.0]


class IdleDriver(StraightDriver):
    speed = 0.0
