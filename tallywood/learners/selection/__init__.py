"""Algorithms that combine or choose among whole models."""
