"""Physics back ends and model loading."""
