"""The health of the cards themselves. `readings` and `probe` look, and all else judges."""
