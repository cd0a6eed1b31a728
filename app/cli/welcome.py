"""What a starting server shows: links and commands to try, and a demo that goes through the public API."""

import json
import logging
import secrets
import shlex
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import SecretStr

from tallywood.client import Client, ClientError, JobFailed, ServiceError
from tallywood.client.shapes import Version
from tallywood.prediction import Prediction

from ..models import ModelRow
from ..services import keys
from ..services.backend import Backend

MODELS = {
    "iris": "flt",
    "iris-random-forest": "random_forest",
    "iris-adaboost": "adaboost",
    "iris-gradient-boosting": "gradient_boosting",
}
FLOWER = {"sepal_length": 6.2, "sepal_width": 2.7, "petal_length": 4.9, "petal_width": 1.7}
VOTES_SHOWN = 5
IRIS_CALLS = [
    f"models/iris/predict -H 'Content-Type: application/json' -d '{json.dumps({'rows': [FLOWER], 'votes': True})}'",
    "models/iris/versions/default",
    "models/iris/versions/default/trees/0",
]


class Welcome:
    """A key is shown only on a terminal, as any other output may be a log. TALLYWOOD_API_KEY is never shown."""

    def __init__(self, backend: Backend, key_file: Path | None, demo: bool) -> None:
        self.backend = backend
        self._demo = demo
        self._key = key_file.read_text().strip() if key_file else None
        self._needs_key = keys.any_exist(backend)
        self._key_in_shell = f"$(cat {shlex.quote(str(key_file))})" if key_file else "$TALLYWOOD_API_KEY"
        if demo and self._needs_key and not (key_file or backend.settings.api_key):
            # The service has only its keys' hashes, so the demo gets one that lasts as long as this run.
            self._key = f"tw_demo_{secrets.token_urlsafe(32)}"
            settings = backend.settings.model_copy(update={"api_key": SecretStr(self._key)})
            self.backend = replace(backend, settings=settings)
            if sys.stdout.isatty():
                self._key_in_shell = self._key

    def start(self, url: str) -> None:
        if self._demo:
            threading.Thread(target=self._run_demo, args=[url], daemon=True).start()
        elif sys.stdout.isatty():
            self._show_ways_in(url, ["models"])

    def _run_demo(self, url: str) -> None:
        _say("Starting. The first start compiles the kernels, which takes a minute or two.")
        configured, calls = self.backend.settings.api_key, ["models"]
        try:
            with Client(url, configured.get_secret_value() if configured else self._key, progress=False) as client:
                client.health()
                logging.disable(logging.INFO)  # A line for each request would bury the demo.
                _train_and_show(client, self._untrained())
                with suppress(ServiceError):  # The user has deleted this model, or trained it on other columns.
                    _show_prediction(client.predict("iris", FLOWER, votes=True)["predictions"][0])
                    calls = IRIS_CALLS
        except ClientError as error:
            _say(f"The demo stopped, and the service keeps running. {error}")
        finally:
            logging.disable(logging.NOTSET)
        self._show_ways_in(url, calls)

    def _untrained(self) -> list[str]:
        """A deleted model's name stays on record, so the model is not brought back."""
        with self.backend.database.read() as session:
            return [name for name in MODELS if session.get(ModelRow, name) is None]

    def _show_ways_in(self, url: str, calls: list[str]) -> None:
        fragment = f"#key={self._key}" if self._key and sys.stdout.isatty() else ""
        curl = f'curl -H "Authorization: Bearer {self._key_in_shell}"' if self._needs_key else "curl"
        commands = "".join(f"  {curl} {url}/api/v1/{call}\n" for call in calls)
        _say(
            f"\nOpen a link, or paste a command into another shell. Ctrl-C stops the service.\n\n"
            f"  Console  {url}/{fragment}\n  API      {url}/docs{fragment}\n\n{commands}"
        )


def _train_and_show(client: Client, untrained: list[str]) -> None:
    if untrained:
        with TemporaryDirectory() as folder:
            dataset = client.upload(_write_iris(Path(folder, "iris.csv")))["name"]
        _say(f"\nUploaded the dataset {dataset}: 150 flowers of three species.\n")
    for name, algorithm in MODELS.items():
        if name in untrained:
            client.train(dataset, "species", name=name, algorithm=algorithm)
        with suppress(ServiceError, JobFailed):
            if (served := client.model(name).describe())["state"] != "ready":  # An earlier start was cut short.
                client.wait(str(served["job"]))
            _show_version(name, client.model(name).describe())


def _say(text: str) -> None:
    print(text, flush=True)


def _write_iris(file: Path) -> Path:
    from sklearn.datasets import load_iris

    iris = load_iris()
    rows = [[*row, iris.target_names[label]] for row, label in zip(iris.data.tolist(), iris.target, strict=True)]
    file.write_text("".join(",".join(map(str, row)) + "\n" for row in [[*FLOWER, "species"], *rows]))
    return file


def _show_version(name: str, version: Version) -> None:
    metrics = version["metrics"]
    score = f"accuracy {metrics['accuracy']:.3f} by {metrics['method'].replace('_', ' ')}" if metrics else ""
    _say(f"  {name:24} version {version['version']}  {version['n_trees']:4} trees  {score}")


def _show_prediction(prediction: Prediction) -> None:
    votes = prediction["votes"]
    shares = ", ".join(f"{label} {share:.2f}" for label, share in prediction["probabilities"].items())
    _say(f"\nThe model iris on {json.dumps(FLOWER)}:\n")
    _say(f"  label          {prediction['label']}\n  probabilities  {shares}")
    _say(f"  votes          {', '.join(f'{label} {count}' for label, count in votes['tally'].items())}\n")
    for vote in sorted(votes["trees"], key=lambda vote: -vote["weight"])[:VOTES_SHOWN]:
        _say(f"  tree {vote['tree']:3}  weight {vote['weight']:.4f}  votes {vote['label']}")
    _say(f"  ... and {len(votes['trees']) - VOTES_SHOWN} more trees")
