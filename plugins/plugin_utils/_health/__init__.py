"""The rules by which `audit`, `verify` and a rollout judge a node."""
