"""TensorBoard: the event file that every run has, and the server that shows it."""
