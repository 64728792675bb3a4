"""Using a trained policy: export, routes and rescue missions."""
