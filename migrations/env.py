"""Alembic's entry point. The caller supplies a connection that already holds the write lock."""

from alembic import context

context.configure(**context.config.attributes, render_as_batch=True)
context.run_migrations()
