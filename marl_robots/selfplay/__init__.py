"""Training against earlier selves: the pool, the opponents, and one side as an env."""
