"""Learning without a label: clusters and odd rows."""
