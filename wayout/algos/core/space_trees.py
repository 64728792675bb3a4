"""Gymnasium spaces as trees whose inner nodes are `Dict` and `Tuple`: traversal and JSON form."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

KeyPath = tuple[str | int, ...]
ArraySpace = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


class PlaceholderSpace(Space):
    """Replaces, in a stored policy, an ignored space with no JSON form. It equals any space."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Space)

    def __repr__(self) -> str:
        return "Ignored"

    def contains(self, value: object) -> bool:
        return True

    def sample(self, mask: object = None, probability: object = None) -> None:
        return None


def format_key(path: KeyPath) -> str:
    """Returns the path as `ignore_observations` spells it, such as `sensors.0`."""
    return ".".join(map(str, path))


def format_observation_name(path: KeyPath) -> str:
    """Returns the path as a Python expression, such as `observation['sensors'][0]`."""
    return "observation" + "".join(f"[{key!r}]" for key in path)


def get_subspaces(space: Space) -> dict[Any, Space]:
    """Returns the children by key or index; a leaf has none."""
    if isinstance(space, spaces.Dict):
        return space.spaces
    return dict(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else {}


def iterate_leaves(
    space: Space, ignored_keys: Collection[str] = (), path: KeyPath = ()
) -> Iterator[tuple[KeyPath, Space]]:
    """Yields the path and space of each leaf outside `ignored_keys`, in Gymnasium's order."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield path, space
    for key, subspace in get_subspaces(space).items():
        if format_key((*path, key)) not in ignored_keys:
            yield from iterate_leaves(subspace, ignored_keys, (*path, key))


def build_tree(
    space: Space,
    leaves: Mapping[KeyPath, Any],
    make_dict: Callable[[list], Any] = dict,
    make_tuple: Callable[[list], Any] = tuple,
    path: KeyPath = (),
) -> Any:
    """Nests `leaves` in the structure of `space`, omitting subspaces that contain none of them."""
    if path in leaves:
        return leaves[path]
    children = {
        key: build_tree(subspace, leaves, make_dict, make_tuple, (*path, key))
        for key, subspace in get_subspaces(space).items()
        if any(leaf_path[: len(path) + 1] == (*path, key) for leaf_path in leaves)
    }
    if isinstance(space, spaces.Dict):
        return make_dict(list(children.items()))
    return make_tuple(list(children.values()))


def serialize_space(space: Space) -> dict[str, Any]:
    """Returns the space as JSON values, from which `deserialize_space` rebuilds it."""
    match space:
        case spaces.Discrete():
            counts = {"n": int(space.n), "start": int(space.start)}
            return {"type": "Discrete", "dtype": np.dtype(space.dtype).name, **counts}
        case spaces.Box():
            bounds = {"low": space.low.tolist(), "high": space.high.tolist()}
            return {"type": "Box", "dtype": space.low.dtype.name, **bounds}
        case spaces.MultiDiscrete():
            counts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", "dtype": space.nvec.dtype.name, **counts}
        case spaces.MultiBinary():
            # MultiBinary(3) and MultiBinary([3]) are not equal.
            return {"type": "MultiBinary", "n": np.array(space.n).tolist()}
        case spaces.Tuple():
            return {"type": "Tuple", "spaces": [serialize_space(subspace) for subspace in space]}
        case spaces.Dict():
            items = [[key, serialize_space(subspace)] for key, subspace in space.spaces.items()]
            return {"type": "Dict", "spaces": items}
    return {"type": "Placeholder"}


def deserialize_space(serialized: dict[str, Any]) -> Space:
    dtype = serialized.get("dtype", "int64")
    match serialized["type"]:
        case "Discrete":
            return spaces.Discrete(serialized["n"], start=serialized["start"], dtype=dtype)
        case "Box":
            low, high = (np.array(serialized[bound], dtype) for bound in ("low", "high"))
            return spaces.Box(low, high, dtype=dtype)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(serialized["nvec"], dtype, start=serialized["start"])
        case "MultiBinary":
            if (shape := serialized.get("shape")) is None:
                return spaces.MultiBinary(serialized["n"])
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)  # a file without n
        case "Tuple":
            return spaces.Tuple([deserialize_space(subspace) for subspace in serialized["spaces"]])
        case "Placeholder":
            return PlaceholderSpace()
    return spaces.Dict(
        [(key, deserialize_space(subspace)) for key, subspace in serialized["spaces"]]
    )
