"""The `marl-robots` command."""
