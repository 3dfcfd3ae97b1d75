"""Comparing methods over many runs. Nothing here imports torch or MuJoCo."""
