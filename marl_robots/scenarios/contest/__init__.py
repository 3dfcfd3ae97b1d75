"""Games between two sides."""
