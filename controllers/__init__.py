"""The shipped teams, installed as `marl_robots._controllers`."""
