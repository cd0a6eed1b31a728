"""Keep refreshes, lists and metrics quick as models and finished jobs pile up."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("models", sa.Column("revision", sa.Integer, nullable=False, server_default="0"))
    op.create_index("ix_models_revision", "models", ["revision"])
    op.drop_index("ix_jobs_state", "jobs")
    op.create_index("ix_jobs_state", "jobs", ["state", "created_at"])
    op.create_index("ix_jobs_kind", "jobs", ["kind", "state", "lost_attempts"])
    op.create_index("ix_jobs_finished_at", "jobs", ["finished_at"])
