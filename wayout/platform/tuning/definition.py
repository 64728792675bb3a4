"""A sweep's definition: loading, validating and storing it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wayout.common.atomic import write_atomically
from wayout.common.config import Settings
from wayout.common.errors import InputError
from wayout.common.files import dump_yaml
from wayout.platform.config.loader import (
    INPUT_FILES,
    SpecDict,
    SpecSource,
    apply_overrides,
    flatten_dict,
    get_source_name,
    read_with_overrides,
    store_maps,
    store_spec_inputs,
)
from wayout.platform.config.metric_names import check_task_metric
from wayout.platform.config.spec import Spec
from wayout.platform.config.validation import validate_spec
from wayout.platform.storage.local import RunStorage
from wayout.platform.tuning.settings import Point, SweepSettings

SWEEP_FILE, PLANS_DIRECTORY = "sweep.yaml", "plans"
MAP_KEY = "task.map"


class _SweepSection(Settings):
    sweep: SweepSettings


@dataclass
class Sweep:
    """A base spec and the search over it."""

    base: Spec
    settings: SweepSettings
    source: str
    """The name of the sweep's file, for error messages."""

    def build_spec(self, values: SpecDict) -> Spec:
        """Returns the base spec with `values`, by dotted key, applied."""
        spec = Spec.parse(apply_overrides(self.base.to_dict(), values), self.source)
        if spec.resources.runners == "auto":
            spec.resources.runners = 0  # a CPU gives more throughput to a trial than a runner
        return spec

    def build_trial_specs(self, point: Point) -> list[Spec]:
        """Returns the specs of the trial at `point`, one per seed."""
        spec = self.build_spec(self.settings.get_values(point))
        seeds = range(spec.seed, spec.seed + self.settings.seeds)
        return [spec.model_copy(update={"seed": seed % 2**32}) for seed in seeds]

    def get_user_modules(self) -> set[str]:
        """Returns the modules of the `module:Name` classes that any trial may import."""
        specs = [self.base, *(spec for _, spec in self.iter_boundary_specs())]
        return {module for spec in specs for module in spec.get_user_modules()}

    def get_mutable_keys(self) -> set[str]:
        """Returns the dotted keys that can change during training."""
        return {f"algorithm.{name}" for name in self.base.algorithm.mutable_keys}

    def get_resource_bundles(self, spec: Spec) -> list[dict[str, float]]:
        """Returns a trial's placement group: one bundle for the learner, and one per runner.

        A runner's bundle holds the CPUs of that runner for all seeds.
        """
        runner_bundle = {"CPU": spec.resources.cpus_per_runner * self.settings.seeds}
        learner_bundle = {"CPU": spec.algorithm.get_learner_cpu_count(), "GPU": spec.resources.gpus}
        return [learner_bundle] + [runner_bundle] * int(spec.resources.runners)

    def to_params(self) -> SpecDict:
        """Returns the MLflow params: the settings that all trials share, and the search."""
        section = self.settings.model_dump(mode="json", exclude_none=True)
        for scheduler in {"asha", "pbt"} - {self.settings.scheduler}:
            del section[scheduler]
        params, space = flatten_dict(self.base.to_params()), self.settings.space
        shared_params = {key: value for key, value in params.items() if key not in space}
        return shared_params | flatten_dict({"sweep": section})

    def get_display_values(self, point: Point) -> dict[str, Any]:
        """Returns the values at `point`, with a map as its stem, since its path may change."""
        values = self.settings.get_values(point)
        return values | ({MAP_KEY: Path(values[MAP_KEY]).stem} if values.get(MAP_KEY) else {})

    def iter_boundary_specs(self) -> Iterator[tuple[str, Spec]]:
        """Yields (key, spec) for each boundary sample of each searched key."""
        space = self.settings.space
        lower_bounds = self.settings.get_values(
            {key: dimension.bounds[0] for key, dimension in space.items()}
        )
        for key, dimension in space.items():
            for coordinate in dimension.get_boundary_samples():
                value = {key: dimension.get_value(coordinate)}
                try:
                    spec = self.build_spec(lower_bounds | value)
                except InputError:  # another key, or only this combination, may be invalid
                    try:
                        spec = self.build_spec(value)
                    except InputError as error:
                        cause = str(error).removeprefix(f"{self.source}: ").removeprefix(f"{key}: ")
                        raise InputError(f"{self.source}: sweep.space.{key}: {cause}") from None
                yield key, spec

    def iter_structural_specs(self) -> Iterator[Spec]:
        """Yields the first boundary spec, and all those that may change the task or the networks.

        A mutable key cannot change either.
        """
        mutable_keys = self.get_mutable_keys()
        for index, (key, spec) in enumerate(self.iter_boundary_specs()):
            if index == 0 or (key.startswith(("task", "algorithm")) and key not in mutable_keys):
                yield spec


def load_sweep(source: SpecSource, overrides: SpecDict) -> Sweep:
    """Loads a sweep. A key in `overrides` is removed from the search space."""
    content, name = read_with_overrides(source, overrides), get_source_name(source)
    if not isinstance(section := content.pop("sweep", None), dict):
        raise InputError(f"{name}: a sweep needs a `sweep` section with a `space`")
    if isinstance(space := section.get("space"), dict):
        searched = {key: dimension for key, dimension in space.items() if key not in overrides}
        section = section | {"space": searched}
    base = Spec.parse(content, name)
    return Sweep(base, _SweepSection.parse({"sweep": section}, name).sweep, name)


def read_stored_sweep(storage: RunStorage, changes: SpecDict) -> Sweep:
    """Loads the sweep that `store_sweep` wrote, with `changes` applied."""
    storage.pull(SWEEP_FILE, PLANS_DIRECTORY, *INPUT_FILES)
    return load_sweep(storage.path / SWEEP_FILE, changes)


def check_sweep(sweep: Sweep, runs_locally: bool = True, is_resumed: bool = False) -> None:
    """Raises InputError if a value in the search space gives an invalid spec."""
    mutable_keys = sweep.get_mutable_keys()
    for key, spec in sweep.iter_boundary_specs():
        check_task_metric(sweep.settings.metric, spec.task, "sweep.metric")
        if key in (f"task.{name}" for name in spec.task.test_file_keys):
            raise InputError(
                f"{sweep.source}: sweep.space.{key}: defines only test episodes, which rank no "
                f"trial; run `wayout evaluate SWEEP {key}=FILE` for each file instead"
            )
        if sweep.settings.scheduler == "pbt" and key not in mutable_keys:
            raise InputError(
                f"{sweep.source}: sweep.space.{key}: pbt changes settings during training, "
                f"and the mutable keys are: {', '.join(sorted(mutable_keys)) or 'none'}"
            )
    for spec in sweep.iter_structural_specs():
        try:
            validate_spec(spec, sweep.source, runs_locally, is_resumed)
        except InputError:
            raise
        except Exception:
            continue  # an env that raises for these values fails only their trial


def check_resources(
    sweep: Sweep, available_cpus: float, available_gpus: float | None = None
) -> None:
    """Raises InputError if a trial needs more than is available; Tune would wait forever."""
    for _, spec in sweep.iter_boundary_specs():
        _check_trial_cpus(sweep, spec, available_cpus)
        if available_gpus is not None and spec.resources.gpus > available_gpus:
            raise InputError(f"{sweep.source}: resources.gpus: Ray finds no GPU")


def _check_trial_cpus(sweep: Sweep, spec: Spec, available_cpus: float) -> None:
    """Names the setting that contributes most to a shortage of CPUs."""
    required_cpus = sum(bundle["CPU"] for bundle in sweep.get_resource_bundles(spec))
    if required_cpus <= available_cpus:
        return
    learner_cpus = spec.algorithm.get_learner_cpu_count()
    runner_factors = {
        "resources.runners": int(spec.resources.runners),
        "resources.cpus_per_runner": spec.resources.cpus_per_runner,
        "sweep.seeds": sweep.settings.seeds,
    }
    has_threads = "threads" in type(spec.algorithm).model_fields
    terms = [f"algorithm.threads={learner_cpus}" if has_threads else "1 for the learner"]
    if spec.resources.runners:
        terms.append(" x ".join(f"{key}={value:g}" for key, value in runner_factors.items()))
    runner_cpus = required_cpus - learner_cpus
    if not runner_cpus or (learner_cpus > 1 and learner_cpus >= min(runner_cpus, available_cpus)):
        key = "algorithm.threads" if has_threads else "algorithm"
    else:
        key = max(runner_factors, key=runner_factors.__getitem__)
    prefix = "sweep.space." if key in sweep.settings.space else ""
    raise InputError(
        f"{sweep.source}: {prefix}{key}: a trial needs {required_cpus:g} CPUs "
        f"({' + '.join(terms)}), and there are {available_cpus:g}; lower it"
    )


def store_sweep(sweep: Sweep, directory: Path) -> None:
    """Writes the sweep to `directory`, with copies of its plans and initial weights."""
    section = sweep.settings.model_dump(mode="json", exclude_none=True)
    for paths in section["space"].get(MAP_KEY, {}).values():
        for index, path in enumerate(paths):
            if path is not None:
                task = sweep.base.task.model_copy(update={"map": Path(path)})
                name = Path(path).name if task.has_map_directory() else f"{Path(path).stem}.npz"
                paths[index] = store_maps(task, directory, f"{PLANS_DIRECTORY}/{index}/{name}")
    content = store_spec_inputs(sweep.base, directory) | {"sweep": section}
    write_atomically(directory / SWEEP_FILE, dump_yaml(content))
