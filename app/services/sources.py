"""The folders and buckets that the operator lets datasets be read from.

A source is a literal path. It is never handed to anything that expands patterns or chains URLs.
"""

import logging
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from tallywood.tables.messages import counted, quote

from ..config import S3, Settings
from ..problems import Forbidden, Invalid, Unavailable, is_full_disk
from ..storage import connect

log = logging.getLogger(__name__)

_TABLE_NAME = re.compile(r"\.(?:csv|tsv|parquet|parq|pq)(?:\.(?:gz|bz2|xz|zst|zip))?$", re.IGNORECASE)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class SourceFile:
    name: str
    """Its path below the source, or the name of a source that is one file."""
    fetch: Callable[[Path], None]

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that its `key=value` folders stand for."""
        pairs = (folder.partition("=") for folder in self.name.split("/")[:-1])
        return {
            unquote(key): None if value == _HIVE_NULL else unquote(value) for key, sign, value in pairs if key and sign
        }

    def copy_to(self, destination: Path) -> None:
        with _reading(self.name):
            self.fetch(destination)


def require_allowed(source: str, settings: Settings) -> None:
    """By its spelling first, so that nothing outside is even looked at."""
    roots = [*settings.sources, *map(str, _real_roots(settings))]
    if not any(_is_spelt_under(source, root) for root in roots):
        raise _not_allowed(source)
    if not source.startswith(S3):
        _resolve(Path(source), source, settings)


def list_files(source: str, settings: Settings) -> tuple[list[SourceFile], list[str]]:
    """The source's parts in order, and warnings."""
    require_allowed(source, settings)
    with _reading(source):
        found = list((_in_bucket if source.startswith(S3) else _on_disk)(source, settings))
    if not found:
        raise _not_found(source)
    found.sort(key=lambda file: _natural_order(file.name))
    # Some engines give their parts no extension.
    tables = [file for file in found if _TABLE_NAME.search(file.name)] or found
    if len(tables) == len(found):
        return tables, []
    other = next(file.name for file in found if not _TABLE_NAME.search(file.name))
    skipped = counted(len(found) - len(tables), "file")
    return tables, [f"Skipped {skipped} not named as CSV or Parquet, such as {quote(other)}."]


def _is_spelt_under(source: str, root: str) -> bool:
    steps, first = source.rstrip("/").split("/"), root.rstrip("/").split("/")
    is_plain = ".." not in steps and source.isprintable()
    return is_plain and source.startswith((S3, "/")) and steps[: len(first)] == first


def _natural_order(name: str) -> list[str | int]:
    """So that part-2 comes before part-10."""
    return [int(run) if at % 2 else run for at, run in enumerate(re.split(r"([0-9]+)", name))]


def _is_hidden(name: str) -> bool:
    """Such as `_SUCCESS`, `_temporary` or `.part-0.crc`."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _in_bucket(source: str, settings: Settings) -> Iterator[SourceFile]:
    bucket, _ = connect(S3, settings)
    top = source.removeprefix(S3).rstrip("/")
    for key, details in bucket.find(top, detail=True).items():
        name = PurePosixPath(key).name if key == top else key.removeprefix(f"{top}/")
        is_part = key == top or (key.startswith(f"{top}/") and not any(map(_is_hidden, name.split("/"))))
        if is_part and details["size"]:  # Consoles mark a folder with an empty object.
            yield SourceFile(name, partial(bucket.get_file, key))


def _on_disk(source: str, settings: Settings) -> Iterator[SourceFile]:
    seen = set()

    def walk(path: Path, steps: tuple[str, ...]) -> Iterator[SourceFile]:
        name = os.fsencode("/".join(steps) or path.name).decode(errors="replace")
        root, real = _resolve(path, name, settings)
        if real in seen:  # A link such as `latest` would double its rows, or never end.
            return
        seen.add(real)
        if not real.is_dir():
            yield SourceFile(name, partial(_copy_within, root, real))
            return
        for entry in sorted(real.iterdir(), key=lambda entry: (entry.is_symlink(), entry)):
            if not _is_hidden(entry.name):
                yield from walk(entry, (*steps, entry.name))

    return walk(Path(source), ())


def _real_roots(settings: Settings) -> list[Path]:
    return [Path(os.path.realpath(root)) for root in settings.sources if not root.startswith(S3)]


def _resolve(path: Path, name: str, settings: Settings) -> tuple[Path, Path]:
    """The listed folder that a path lies in, and the path without links. Neither need exist."""
    real = Path(os.path.realpath(path))
    for root in _real_roots(settings):
        if real.is_relative_to(root):
            return root, real
    raise _not_allowed(name)


def _copy_within(root: Path, file: Path, destination: Path) -> None:
    """Opened a step at a time, so that a link put in since the listing is not followed."""
    with ExitStack() as opened:
        handle = None
        for step in (str(root), *file.relative_to(root).parts):
            handle = os.open(step, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=handle)
            opened.callback(os.close, handle)
        if handle is None or not stat.S_ISREG(os.fstat(handle).st_mode):
            raise OSError(0, "Not a regular file")
        with open(handle, "rb", closefd=False) as content, destination.open("wb") as copy:
            shutil.copyfileobj(content, copy)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise _not_found(name) from None
    except Exception as error:  # A bucket's client has errors of its own.
        if isinstance(error, Forbidden | MemoryError) or is_full_disk(error):
            raise
        log.warning("A source failed: %r", error)
        if isinstance(error, OSError) and not isinstance(error, TimeoutError | ConnectionError):
            detail = f"{quote(name)} cannot be read. It must be a plain file or folder that the worker may read."
            raise Invalid(detail, "source_unreadable") from None
        detail = f"{quote(name)} cannot be reached. Check the worker's AWS variables and its log."
        raise Unavailable(detail, "source_unavailable") from None


def _not_found(name: str) -> Invalid:
    return Invalid(f"There is no file at {quote(name)}. Name a file or a folder, not a pattern.", "source_not_found")


def _not_allowed(name: str) -> Forbidden:
    return Forbidden(
        f"{quote(name)} does not lie under a folder or prefix in TALLYWOOD_SOURCES. Give a full path or an s3:// "
        "address under one, with no `..` and no link that leads out, or ask the operator to list it.",
        "source_not_allowed",
    )
