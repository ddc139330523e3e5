"""The scan engine, for dimensions where boxes no longer prune."""
