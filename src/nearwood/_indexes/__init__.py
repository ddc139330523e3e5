"""Trees that answer by row number, on any device, for the learner and the scikit-learn drop-ins."""
