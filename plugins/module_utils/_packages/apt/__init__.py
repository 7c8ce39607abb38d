"""Read and drive dpkg and apt."""
