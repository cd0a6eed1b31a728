"""Responses that are files."""

from collections.abc import Iterator
from typing import BinaryIO

from fastapi.responses import StreamingResponse

from app.api.errors import problems
from app.problems import Conflict
from app.storage import TableFormat

TABLE_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
TABLE_RESPONSES = {200: {"content": {media_type: {} for media_type in TABLE_TYPES.values()}}, **problems(Conflict)}


def download(file: BinaryIO, filename: str, media_type: str) -> StreamingResponse:
    def pieces() -> Iterator[bytes]:
        with file:
            while piece := file.read(2**20):
                yield piece

    headers = {"Content-Disposition": f'attachment; filename="{filename}"'}
    return StreamingResponse(pieces(), headers=headers, media_type=media_type)


def download_table(file: BinaryIO, stem: str, file_format: TableFormat) -> StreamingResponse:
    return download(file, f"{stem}.{file_format}", TABLE_TYPES[file_format])
