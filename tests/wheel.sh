#!/usr/bin/env bash
# Builds a wheel, installs it in a new environment outside the checkout, and uses it there.
set -euo pipefail
project_root=$(cd "$(dirname "$0")/.." && pwd)
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
cd "$temporary_directory"

mkdir source
cp -r "$project_root"/{wayout,pyproject.toml,README.md,LICENSE} source
"$project_root/.venv/bin/python" -m venv venv
venv/bin/pip wheel --quiet --no-deps --wheel-dir dist ./source
rm -r source
venv/bin/pip install --quiet --constraint "$project_root/constraints.txt" dist/*.whl

cat > sweep.yaml <<'SPEC'
base: maze
sweep: {space: {algorithm.lr: {grid: [1e-3, 3e-3]}}}
SPEC
venv/bin/wayout train maze --json | grep '"mean_return": 5.0'
venv/bin/wayout sweep sweep.yaml --json | grep '"mean_return": 5.0'

# `wayout export --ros2` copies these files, most of which no import would miss.
for directory in platform/inference/ros2 envs/navigation/onboard; do
  diff --recursive --exclude __pycache__ "$project_root/wayout/$directory" \
    venv/lib/python*/site-packages/wayout/"$directory"
done
