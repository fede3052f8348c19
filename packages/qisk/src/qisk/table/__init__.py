"""From the lines of a table to a stream: its columns, its labels and how far it was read."""
