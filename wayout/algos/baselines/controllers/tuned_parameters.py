"""The results of `benchmarks.navigation_tuning`, by controller and by the robot's top speed."""

TUNED_PARAMETERS: dict[str, dict[float, dict[str, float]]] = {
    "pure-pursuit": {2.0: {}},
    "dwa": {2.0: {}},
    "mppi": {2.0: {}},
    "mppi-tracking": {2.0: {}},
}
