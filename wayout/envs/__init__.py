"""Floor plans, sensors and tasks. Nothing here imports Ray or torch."""
