"""Processes that take calls, on this machine or on a Ray cluster."""
