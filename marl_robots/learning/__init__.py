"""Networks, losses and learners. Nothing here knows about MuJoCo.

Tensors have the agent as their first axis: (agent, batch, feature).
"""
