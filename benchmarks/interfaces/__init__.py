"""The ways to reach a feature. Each is a class with a method for every feature that it has, and each call is timed."""
