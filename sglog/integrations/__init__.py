"""One module a trainer. Each imports its trainer only when it is itself imported."""
