"""Progress bars on standard error, which vanish when their step ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


@contextmanager
def progress_bar(title: str, wanted: bool) -> Iterator[tuple["Progress", "TaskID"]]:
    """Drawn only in a terminal or a notebook. Until a total is set, it only shows that time passes."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    is_shown = wanted and (console.is_interactive or console.is_jupyter)
    with Progress(*columns, console=console, transient=True, disable=not is_shown, redirect_stdout=False) as bar:
        yield bar, bar.add_task(title, total=None)
