"""One module for each benchmark. Its `measure` yields rows of the table."""
