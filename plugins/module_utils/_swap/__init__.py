"""Replace a host's driver, and keep what a rollback needs."""
