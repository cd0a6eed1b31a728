"""The database's revisions, for Alembic. Installed as `tallywood_migrations`."""
