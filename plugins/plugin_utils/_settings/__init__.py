"""The collection's variables, read and checked."""
