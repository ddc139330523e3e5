"""A sweep for slow corners: every kind of call, on awkward data, at sizes drawn by lot."""
