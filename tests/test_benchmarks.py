from pathlib import Path

import pytest

from benchmarks import (
    command_latency,
    extensions,
    navigation,
    rescue,
    results,
    scaling,
    speed_rows,
    tables,
    time_to_quality,
)

QUALITY_BENCHMARKS = time_to_quality.build_benchmarks(Path("maps")).values()
ROW_LABELS = {
    "navigation.md": [
        prefix + agent for prefix in ("", "Jackal: ", "TurtleBot: ") for agent in navigation.AGENTS
    ],
    "results.md": [
        *(label for label, *_ in results.ROWS.values()),
        *(label for *_, smoke_levels in rescue.EXPERIMENTS.values() for label in smoke_levels),
        *(f"`{preset}`" for preset in extensions.TRAINING_SEEDS),
        *extensions.BUILDINGS,
    ],
    "performance.md": [
        *(row.label for row in speed_rows.build_rows().values()),
        *(label for benchmark in QUALITY_BENCHMARKS for label in benchmark.thresholds),
        *command_latency.COMMANDS,
        *scaling.SETUPS,
    ],
}


@pytest.mark.parametrize("page", ROW_LABELS)
def test_each_benchmark_label_matches_one_documented_row(page):
    text = (tables.PROJECT_ROOT / "docs" / page).read_text()
    assert [label for label in ROW_LABELS[page] if text.count(f"\n| {label} |") != 1] == []


def test_write_row_replaces_leading_cells_and_keeps_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "PROJECT_ROOT", tmp_path)
    (tmp_path / "docs").mkdir()
    (page := tmp_path / "docs/page.md").write_text("| a b | 1 | 2 |\n| a | 3 | baseline |\n")
    tables.write_row("page.md", "a", "4")
    assert page.read_text() == "| a b | 1 | 2 |\n| a | 4 | baseline |\n"
