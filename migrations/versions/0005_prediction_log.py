"""The prediction log, and challengers on aliases."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("aliases", sa.Column("challenger", sa.Integer))
    op.add_column("aliases", sa.Column("challenger_share", sa.Double))
    op.create_table(
        "logs",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("model", sa.String, sa.ForeignKey("models.name"), nullable=False, unique=True),
        sa.Column("keep", sa.String, nullable=False),
        sa.Column("days", sa.Double, nullable=False),
    )
    op.create_table(
        "log_segments",
        sa.Column("folder", sa.String, primary_key=True),
        sa.Column("log", sa.String, sa.ForeignKey("logs.id"), nullable=False, index=True),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("first_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("entries", sa.Integer, nullable=False),
        sa.Column("kept_rows", sa.Integer, nullable=False),
        sa.Column("fullness", sa.Double, nullable=False),
        sa.Column("versions", sa.JSON, nullable=False),
        sa.Column("filter_words", sa.Integer, nullable=False),
        sa.Column("id_filter", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "log_erasures",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("erased_at", sa.DateTime(timezone=True), nullable=False),
    )
