"""Getting a table to the service, whether it is a file, a data frame or already there."""

import hashlib
import io
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol, TypeGuard

import msgspec

from tallywood.client.connection import Connection, route, warn, without_none
from tallywood.client.errors import ServiceError
from tallywood.client.shapes import Dataset
from tallywood.errors import InvalidInput
from tallywood.names import MAX_NAME_LENGTH, NAME_PATTERN, name_from

if TYPE_CHECKING:
    from tallywood.tables.cells import Cells

DIGEST_LENGTH = 10
FRAME_NAME = "table"


class Frame(Protocol):
    """A pandas or Polars data frame."""

    @property
    def columns(self) -> Any: ...


Data = str | PathLike[str] | Frame
Reading = Mapping[str, Any] | None


def upload(connection: Connection, data: Data, name: str | None, reading: Reading) -> Dataset:
    """With no name given, a table whose own name is taken is stored under that name and its hash."""
    fields = as_fields(reading or {})
    first_choice = name or default_name(data, FRAME_NAME)
    with _opened(data) as file:

        def send(chosen: str) -> Dataset:
            dataset = connection.upload(route("datasets"), file, {**fields, "name": chosen}, repeatable=True)
            warn(dataset["warnings"])
            return dataset

        try:
            return send(first_choice)
        except ServiceError as error:
            if name or error.code != "dataset_exists":
                raise
        file.seek(0)
        digest = hashlib.sha256(msgspec.json.encode(fields))
        while piece := file.read(2**20):
            digest.update(piece)
        return send(f"{first_choice[: MAX_NAME_LENGTH - DIGEST_LENGTH - 1]}-{digest.hexdigest()[:DIGEST_LENGTH]}")


def reread(connection: Connection, stored: str, name: str, reading: Reading) -> Dataset:
    dataset = connection.call("POST", route("datasets", stored, "reread"), {**as_fields(reading or {}), "name": name})
    warn(dataset["warnings"])
    return dataset


def names_a_dataset(data: Data) -> TypeGuard[str]:
    """Text is a file if there is one, and else a dataset's name."""
    return isinstance(data, str) and not Path(data).is_file()


def stored_name(connection: Connection, data: Data, reading: Reading = None) -> str:
    """The dataset that holds `data`, uploaded now if need be."""
    if isinstance(data, dict) and isinstance(data.get("sha256"), str):
        raise InvalidInput('This is the description of a dataset. Give its name: dataset["name"].')
    if not names_a_dataset(data):
        return upload(connection, data, None, reading)["name"]
    try:
        if re.fullmatch(NAME_PATTERN, data):
            connection.get(route("datasets", data))
            if reading:
                raise InvalidInput("A dataset was read at its upload. Give reading options with a file only.")
            return data
    except ServiceError as error:
        if error.code != "dataset_not_found":
            raise
    raise InvalidInput(f'There is no file "{data}", and no dataset of that name.', "dataset_not_found")


def default_name(data: Data, for_a_frame: str) -> str:
    return name_from(Path(data).name if isinstance(data, str | PathLike) else for_a_frame)


def has_coded_labels(data: Any, target: str) -> bool:
    """Whether the target is a pandas Categorical of numbers or booleans, which would travel as text."""
    if not hasattr(data, "iloc") or list(data.columns).count(target) != 1:
        return False
    return data[target].dtype.name == "category" and data[target].cat.categories.dtype.kind in "biuf"


def frame_cells(frame: Any) -> "Cells":
    from tallywood.tables.formats.frames import cells_of, is_named, named_columns

    if hasattr(frame, "collect"):  # A lazy frame.
        frame = frame.collect()
    if not is_named(frame):
        raise InvalidInput(f"Send a path or a data frame, not this {type(frame).__name__}.")
    return cells_of(named_columns(frame))


def _opened(data: Data) -> BinaryIO:
    if not isinstance(data, str | PathLike):
        return _as_parquet(data)
    path = Path(data)
    # An upload may be sent again, and a pipe can be read only once.
    return path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())


def _as_parquet(frame: Frame) -> BinaryIO:
    """Parquet keeps the frame's types, so a column of codes stays a category."""
    import polars as pl

    cells = frame_cells(frame)
    for name in cells.declared:
        cells.columns[name] = cells.columns[name].cast(pl.String).cast(pl.Categorical)
    file = io.BytesIO()
    pl.DataFrame(cells.columns | cells.meanings).write_parquet(file)
    return file


def as_fields(options: Mapping[str, Any]) -> dict[str, str]:
    """For a form: text as it is, and anything else as JSON, arrays too."""
    encode = msgspec.json.Encoder(enc_hook=lambda array: array.tolist()).encode
    given = sorted(without_none(options).items())
    return {name: value if isinstance(value, str) else encode(value).decode() for name, value in given}
