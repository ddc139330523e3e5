"""Metrics and collectors: what a search measures and what it keeps, for every engine."""
