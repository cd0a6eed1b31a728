"""Gradient boosting: its parameters, what it minimises, its rounds, and how it finds its own size."""
