"""The shipped task files, installed as `marl_robots._tasks`."""
