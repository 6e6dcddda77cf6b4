"""Weights & Biases. Only `backend` may be imported before wandb itself is wanted."""
