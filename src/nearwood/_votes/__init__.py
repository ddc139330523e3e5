"""The compiled part of the self-tuning estimators."""
