"""What each command beyond `run` and `report` does."""
