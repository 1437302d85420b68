"""A module per command, with `configure` and `run`."""
