# Fine-tunes an `evacuation` policy for the built-in plan with two added walls:
#
#   wayout train evacuation --out runs/original
#   wayout train examples/fine_tuning/renovated.yaml --init-from runs/original
#
# Without --init-from, the same spec trains from random weights.
base: evacuation
task:
  map: renovated.txt
stop:
  quality: {success_rate: 0.95}
evaluation:
  every_steps: 4096
  episodes: 300
resources:
  runners: 0
