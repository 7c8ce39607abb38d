"""Read and drive rpm, dnf and zypper."""
