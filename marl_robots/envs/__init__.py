"""The batched environment, and PettingZoo in both directions."""
