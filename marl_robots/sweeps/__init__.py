"""Many runs from one file: tasks x learners x settings x seeds, and searches over settings."""
