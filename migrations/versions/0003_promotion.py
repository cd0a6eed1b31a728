"""Versions that wait to be promoted. Those made before stay as they were: any may be served."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("versions", sa.Column("needs_promotion", sa.Boolean, nullable=False, server_default=sa.false()))
    # Requests have gained fields, so the retry of an older one no longer has the hash that it had.
    op.execute("UPDATE jobs SET request_hash = ''")
