"""Settings, read from TALLYWOOD_* environment variables."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import psutil
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from tallywood.limits import Limits
from tallywood.run import available_threads

S3 = "s3://"
CONTAINER_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")


def usable_memory() -> int:
    """The machine's memory, or the container's limit if that is lower."""
    total = psutil.virtual_memory().total
    limit = CONTAINER_MEMORY_LIMIT.read_text().strip() if CONTAINER_MEMORY_LIMIT.exists() else ""
    return min(total, int(limit)) if limit.isdigit() else total


class Settings(BaseSettings, Limits):
    """Described in docs/settings.md."""

    model_config = SettingsConfigDict(env_prefix="TALLYWOOD_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("tallywood-data")
    database_url: SecretStr | None = None
    storage_url: str | None = None
    storage_timeout_seconds: PositiveFloat = 5
    sources: Annotated[tuple[str, ...], NoDecode] = ()
    api_key: SecretStr | None = None
    auth: Literal["key", "local"] = "key"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["json", "text"] | None = None
    dask_scheduler: str | None = None
    dask_wait_seconds: PositiveFloat = 60

    threads: PositiveInt = Field(default_factory=available_threads)
    concurrent_jobs: PositiveInt = 1
    concurrent_uploads: PositiveInt = 2
    lease_seconds: PositiveFloat = 15
    answering_memory_bytes: PositiveInt = 2**30
    model_cache_bytes: PositiveInt = Field(default_factory=lambda: usable_memory() // 4)

    keep_alive_seconds: PositiveInt = 75  # Longer than load balancers keep an idle connection.
    stall_seconds: PositiveFloat = 30

    max_request_bytes: PositiveInt = 4 * 2**20
    max_answer_bytes: PositiveInt = 256 * 2**20
    max_costly_requests: PositiveInt = 64
    max_queued_jobs: PositiveInt = 1_000
    max_job_seconds: PositiveFloat = 6 * 3600
    max_parse_seconds: PositiveFloat = 900
    max_job_memory_bytes: PositiveInt = Field(default_factory=lambda: usable_memory() * 3 // 4)

    @field_validator("data_dir")
    @classmethod
    def _expand_home(cls, folder: Path) -> Path:
        """No shell expands the `~` of a quoted value, a service unit or an `.env` file."""
        return folder.expanduser()

    @field_validator("sources", mode="before")
    @classmethod
    def _folders_and_prefixes(cls, listed: str | tuple[str, ...]) -> tuple[str, ...]:
        entries = [each.strip() for each in (listed.split(",") if isinstance(listed, str) else listed) if each.strip()]
        for entry in entries:
            if "://" in entry and not re.match(rf"{S3}[\w.-]+(/|$)", entry):
                raise ValueError(f"{entry} is neither a folder nor s3://bucket/prefix")
            if entry.startswith(S3) and not find_spec("s3fs"):
                raise ValueError("a bucket needs `pip install 'tallywood[s3]'`")
        return tuple(each if each.startswith(S3) else str(Path(each).expanduser().absolute()) for each in entries)

    @field_validator("dask_scheduler")
    @classmethod
    def _require_dask(cls, address: str | None) -> str | None:
        if address and not find_spec("distributed"):
            raise ValueError("a cluster needs `pip install 'tallywood[dask]'`")
        return address
