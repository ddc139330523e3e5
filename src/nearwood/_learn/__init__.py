"""Learning from tables. `fit.py` has the steps of a fit, and `model.py` those of a prediction."""
