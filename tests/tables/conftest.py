import io

import pytest

from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.tables.options import ReadOptions
from tallywood.tables.preparing.prepare import prepare
from tallywood.tables.preparing.roles import Roles
from tallywood.tables.read import read_table
from tallywood.tables.table import preview


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Read text or bytes as an upload, under a name that says nothing of the format."""
    path = tmp_path_factory.mktemp("tables") / "upload"

    def read(content, limits=None, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), limits or Limits())

    return read


@pytest.fixture(scope="session")
def stored_rows():
    """A table's rows, the way a preview of its stored file shows them."""

    def stored_rows(table):
        table.write(file := io.BytesIO())
        return preview(io.BytesIO(file.getvalue()), 0, len(table))

    return stored_rows


@pytest.fixture(scope="session")
def values(read, stored_rows):
    """The columns of an upload as lists, the way a preview shows them."""

    def values(content, **options):
        table = read(content, **options)
        rows = stored_rows(table)
        return {column.name: [row[column.name] for row in rows] for column in table.columns}

    return values


@pytest.fixture(scope="session")
def refused(read):
    def refused(content, **options):
        with pytest.raises(InvalidInput) as caught:
            read(content, **options)
        return caught.value

    return refused


@pytest.fixture(scope="session")
def prepared(read):
    def prepared(content, target="y", limits=None, options=None, **roles):
        return prepare(read(content, **(options or {})), Roles(target=target, **roles), limits or Limits())

    return prepared
