"""Scoring and watching a team."""
