"""A node's hardware, kernel and toolkit."""
