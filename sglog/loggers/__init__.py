"""The public face: the loggers, and the ways to make one from a config."""
