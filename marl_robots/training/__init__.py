"""The training driver and the run folder."""
