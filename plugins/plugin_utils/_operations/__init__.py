"""What each playbook adds to the rollout engine, and its steps outside the rollout."""
