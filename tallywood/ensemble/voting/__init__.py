"""Voting rules, and what they know of each member: its centroid and its competence."""
