"""Learning from tables: typed columns, the features made from them, and the model file."""
