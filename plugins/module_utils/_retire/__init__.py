"""Note what the collection puts on a node, and take it off again."""
