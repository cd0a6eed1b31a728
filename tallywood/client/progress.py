"""Progress bars on standard error, which vanish when their step ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


class Bar:
    """Until it is told a share, it only shows that time passes."""

    def __init__(self, progress: Progress, title: str) -> None:
        self._progress = progress
        self._task = progress.add_task(title, total=None)

    def show(self, share: float, title: str | None = None) -> None:
        self._progress.update(self._task, total=1, completed=share, description=title)

    def following(self, file: BinaryIO) -> BinaryIO:
        """The same file, whose reading moves the bar."""
        return self._progress.wrap_file(file, file.seek(0, 2), task_id=self._task)


@contextmanager
def progress_bar(title: str, wanted: bool) -> Iterator[Bar | None]:
    """There is a bar only in a terminal or a notebook."""
    if not wanted or not ((console := Console(stderr=True)).is_interactive or console.is_jupyter):
        yield None
        return
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        yield Bar(progress, title)
