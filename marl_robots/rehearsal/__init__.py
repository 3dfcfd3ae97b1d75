"""Running the exported files against the simulator, and reading recordings of real runs."""
