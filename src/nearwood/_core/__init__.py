"""What stands between the public classes and the engines: checks, ids, plans, and the store."""
