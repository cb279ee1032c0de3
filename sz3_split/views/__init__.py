"""Pictures of a container and of a run. They need the extra `plot`."""
