"""`patch`: the newest set of packages that fits together, and the way to it and back."""
