"""Tables as people save them: `reading.read_table` gives a `Table`, and `writing.Output` takes rows."""
