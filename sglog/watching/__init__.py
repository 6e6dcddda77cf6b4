"""Watching a model's gradients and parameters, from the optimizer's side."""
