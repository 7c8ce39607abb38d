"""Find the container runtime of a node and see it through a restart."""
