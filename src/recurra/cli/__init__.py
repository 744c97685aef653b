"""The `recurra` command."""
