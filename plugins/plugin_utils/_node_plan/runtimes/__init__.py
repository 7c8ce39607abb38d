"""What each container runtime needs for the `nvidia` handler, a file per runtime."""
