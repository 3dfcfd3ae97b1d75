"""Task files, and the environments that they describe."""
