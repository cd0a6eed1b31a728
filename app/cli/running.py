"""Commands that run the service."""

import threading
from typing import Annotated

import typer

from app.cli.connecting import connected


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 picks a free one.")] = 8000,
    processes: Annotated[int, typer.Option(min=1, help="How many processes answer requests.")] = 1,
    worker: Annotated[bool, typer.Option(help="Run jobs here too.")] = True,
    demo: Annotated[bool, typer.Option("--demo", help="Train on a small table and show a prediction.")] = False,
) -> None:
    """Serve the API, and run its jobs."""
    from app import main

    with connected() as backend:

        def start_demo(url: str) -> None:
            if demo:
                from app.cli.demo import run_demo

                key = backend.settings.api_key
                threading.Thread(target=run_demo, args=(url, key and key.get_secret_value()), daemon=True).start()

        main.serve(backend, host, port, processes, worker, start_demo)


def worker() -> None:
    """Run jobs for the servers that share this database and storage."""
    from app import main

    with connected() as backend:
        main.work(backend)
