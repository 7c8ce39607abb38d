"""Update a node's system, and boot its new kernel on trial."""
