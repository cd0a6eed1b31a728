"""Artifacts, in a folder or a bucket, and the scratch space in which they are made.

Artifacts come in folders with generated names. A folder is made in scratch space, stored, and only
then named in the database, so nobody ever reads one that is half written.
"""

import fcntl
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from .config import Settings
from .problems import NotFound, Unavailable, is_full_disk

log = logging.getLogger(__name__)

ORIGINAL_FILE = "original"
PARTS_FILE = "parts.json"
TABLE_FILE = "table.parquet"
MODEL_FILE = "model.tallywood"
REPORT_FILE = "report.json"
FINGERPRINTS_FILE = "fingerprints.parquet"
EVIDENCE_FILE = "evidence.parquet"
RESULT = "result"
# A table for download is stored once per format, named RESULT or by its kind, with the format as its extension.
PredictionKind = Literal["out_of_sample", "out_of_bag"]
TableFormat = Literal["csv", "parquet"]

LOCK_FILE = ".lock"
ATTEMPTS = 2
SLOWEST_BYTES_PER_SECOND = 100_000


class Artifacts:
    def __init__(self, settings: Settings) -> None:
        self._files, self._root = connect(settings.storage_url or str(settings.data_dir), settings)
        self._is_local = isinstance(self._files, LocalFileSystem)
        self._timeout = settings.storage_timeout_seconds
        self._scratch = settings.data_dir.resolve() / "scratch"

    def store(self, source: Path, folder: str) -> None:
        """Make the files in `source` durable as `folder`. The source is used up."""
        with _reaching_storage(reading=False):
            if self._is_local:
                _move_durably(source, Path(self._path(folder)))
                return
            self._files.exists(self._path(folder))  # Finds a silent bucket long before a large file's deadline.
            for file in source.iterdir():
                deadline = self._seconds_to_send(file.stat().st_size)
                self._files.put_file(str(file), self._path(folder, file.name), timeout=deadline)

    def check(self) -> None:
        """Raise unless a remote storage can be written to."""
        if not self._is_local:
            with _reaching_storage(reading=False):
                self._files.pipe_file(f"{self._root}/probe", b"", timeout=self._seconds_to_send(0))
                self._files.rm_file(f"{self._root}/probe")

    def read(self, folder: str, name: str) -> bytes:
        with _reaching_storage():
            return self._files.cat_file(self._path(folder, name))

    def open(self, folder: str, name: str) -> BinaryIO:
        with _reaching_storage():
            return self._files.open(self._path(folder, name), "rb")

    def local_path(self, folder: str, name: str, scratch: Path) -> Path:
        """The artifact as a file on this machine, fetched into `scratch` if need be."""
        if self._is_local:
            return Path(self._path(folder, name))
        copy = Path(tempfile.mkdtemp(dir=scratch), name)
        with _reaching_storage():
            self._files.get_file(self._path(folder, name), str(copy))
        return copy

    def copy(self, folder: str, destination: Path) -> None:
        """All of a folder's files, into one on this machine."""
        with _reaching_storage():
            for file in self._files.find(self._path(folder)):
                self._files.get_file(file, str(destination / Path(file).name))

    def remove(self, folder: str) -> None:
        with suppress(NotFound), _reaching_storage():
            if self._is_local:
                shutil.rmtree(self._path(folder))
                return
            # One by one: S3 answers a request for several with 200 even if it refuses some.
            for file in self._files.find(self._path(folder)):
                self._files.rm_file(file)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder, locked for as long as its owner lives."""
        self._scratch.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder,
            # A file that is open for writing, as NFS shares no other lock between machines.
            Path(folder, LOCK_FILE).open("ab") as lock,
        ):
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield Path(folder)

    def clear_abandoned_scratch(self) -> None:
        """Remove what killed processes left behind, passing over what is locked or cannot go."""
        for folder in self._scratch.glob("*"):
            with suppress(OSError):
                # A folder made this instant may not be locked yet.
                if time.time() - folder.stat().st_mtime > 2:
                    with (folder / LOCK_FILE).open("ab") as lock:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)

    def _seconds_to_send(self, size: int) -> float:
        """The client's own time-out starts only once the bucket has taken the whole file."""
        return ATTEMPTS * self._timeout + size / SLOWEST_BYTES_PER_SECOND

    def _path(self, *parts: str) -> str:
        return "/".join((self._root.rstrip("/"), "artifacts", *parts))


def connect(url: str, settings: Settings) -> tuple[AbstractFileSystem, str]:
    # Other processes write here too, so a remembered listing would go stale.
    if not url.startswith(("s3://", "s3a://")):
        return url_to_fs(url, use_listings_cache=False)
    seconds = settings.storage_timeout_seconds
    patience = {"connect_timeout": seconds, "read_timeout": seconds, "retries": {"total_max_attempts": ATTEMPTS}}
    files, root = url_to_fs(url, use_listings_cache=False, config_kwargs=patience)
    files.retries = 1  # Or s3fs would repeat botocore's attempts five times over.
    return files, root


class StorageAway(Unavailable):
    """The folder or the bucket cannot be used."""


@contextmanager
def _reaching_storage(reading: bool = True) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each kind of storage has errors of its own.
        if isinstance(error, MemoryError) or is_full_disk(error):
            raise
        if reading and isinstance(error, FileNotFoundError):
            raise NotFound(
                "A stored file is missing. Unless it was just deleted, check TALLYWOOD_STORAGE_URL or restore "
                "a backup.",
                "artifact_missing",
            ) from None
        log.warning("The storage failed: %r", error)
        raise StorageAway(
            "The storage cannot be reached. Try again shortly; if it lasts, check TALLYWOOD_STORAGE_URL and the log.",
            "storage_unavailable",
        ) from error


def _flush(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def _move_durably(source: Path, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for file in list(source.iterdir()):
        shutil.move(file, destination / file.name)
    for path in (*destination.iterdir(), destination, destination.parent):
        _flush(path)
