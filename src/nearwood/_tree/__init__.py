"""The KD-tree engine."""
