"""`repair`: from a node's faults to the mildest step that may end them."""
