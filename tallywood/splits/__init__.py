"""Parting rows so that a score on one part says how a model of the rest will do on new ones."""
