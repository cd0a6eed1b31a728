"""Base learners: how one member is trained."""
