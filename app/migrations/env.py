"""Alembic's entry point. The caller supplies a connection that already holds the write lock."""

from alembic import context

from app.models import Row

context.configure(
    connection=context.config.attributes["connection"], target_metadata=Row.metadata, render_as_batch=True
)
context.run_migrations()
