"""Building and verifying bundles."""
