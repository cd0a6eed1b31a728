"""The cases that call a running service."""
