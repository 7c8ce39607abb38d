"""Read and change a node that has no Python, with bash and coreutils."""
