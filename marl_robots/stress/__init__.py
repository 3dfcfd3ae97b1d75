"""Finding where a team breaks, and reporting it."""
