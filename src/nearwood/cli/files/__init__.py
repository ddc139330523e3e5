"""Tables as people save them: `reading.read_table` gives a `FileTable`, and `writing.Output` takes rows."""
