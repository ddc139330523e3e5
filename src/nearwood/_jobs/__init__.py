"""One file for each kind of question. A job makes a plan, allocates its results and runs a search."""
