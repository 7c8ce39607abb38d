"""The engine that takes nodes out of service and brings them back, for every operation."""
