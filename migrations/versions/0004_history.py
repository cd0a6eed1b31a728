"""A history of who changed what. It begins empty: earlier changes were not recorded."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("key", sa.String))
    op.create_table(
        "events",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("action", sa.String, nullable=False),
        sa.Column("model", sa.String),
        sa.Column("version", sa.Integer),
        sa.Column("subject", sa.String),
        sa.Column("old", sa.JSON),
        sa.Column("new", sa.JSON),
        sa.Column("key", sa.String),
        sa.Column("job", sa.String),
    )
    op.create_index("ix_events_model", "events", ["model", "id"])
