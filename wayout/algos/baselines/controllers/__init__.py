"""Classical local controllers for the navigation task, modelled on those of Nav2."""
