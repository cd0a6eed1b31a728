"""Use cases. They know the database and the artifacts, but no HTTP."""
