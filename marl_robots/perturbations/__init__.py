"""How the real world may differ from the model: what can be changed, and its effects."""
