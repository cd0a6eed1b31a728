"""A first look: trains on the iris flowers and predicts one, all through the public API."""

import json
import logging
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tallywood.client import Client, ClientError, ServiceError
from tallywood.client.shapes import Version
from tallywood.prediction import Prediction

MODELS = {
    "iris": "flt",
    "iris-random-forest": "random_forest",
    "iris-adaboost": "adaboost",
    "iris-gradient-boosting": "gradient_boosting",
}
FLOWER = {"sepal_length": 6.2, "sepal_width": 2.7, "petal_length": 4.9, "petal_width": 1.7}
VOTES_SHOWN = 5


def run_demo(url: str, api_key: str | None) -> None:
    _say("Starting. The first start compiles the kernels, which takes a minute or two.")
    try:
        with Client(url, api_key, progress=False) as client, TemporaryDirectory() as folder:
            client.health()
            logging.disable(logging.INFO)  # A line for each request would bury the demo.
            dataset = client.upload(_write_iris(Path(folder, "iris.csv")))["name"]
            _say(f"\nUploaded the dataset {dataset}: 150 flowers of three species.\n")
            for name, algorithm in MODELS.items():
                _show_version(name, _trained(client, dataset, name, algorithm))
            answer = client.predict("iris", FLOWER, votes=True)
    except ClientError as error:
        _say(f"The demo stopped, and the service keeps running. {error}")
        return
    finally:
        logging.disable(logging.NOTSET)
    _show_prediction(answer["predictions"][0])
    _show_commands(url, bool(api_key))


def _say(text: str) -> None:
    print(text, flush=True)


def _write_iris(file: Path) -> Path:
    from sklearn.datasets import load_iris

    iris = load_iris()
    rows = [[*row, iris.target_names[label]] for row, label in zip(iris.data.tolist(), iris.target, strict=True)]
    file.write_text("".join(",".join(map(str, row)) + "\n" for row in [[*FLOWER, "species"], *rows]))
    return file


def _trained(client: Client, dataset: str, name: str, algorithm: str) -> Version:
    """The version that is served, trained now unless an earlier start did so."""
    with suppress(ServiceError):
        if (served := client.model(name).describe())["state"] == "ready":
            return served
    return client.train(dataset, "species", name=name, algorithm=algorithm).describe()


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


def _show_commands(url: str, needs_key: bool) -> None:
    curl = 'curl -H "Authorization: Bearer $TALLYWOOD_API_KEY"' if needs_key else "curl"
    body = json.dumps({"rows": [FLOWER], "votes": True})
    _say(
        f"\nTry these, or open the console at {url}. Ctrl-C stops the service.\n\n"
        f"  {curl} {url}/api/v1/models/iris/predict -H 'Content-Type: application/json' -d '{body}'\n"
        f"  {curl} {url}/api/v1/models/iris/versions/default\n"
        f"  {curl} {url}/api/v1/models/iris/versions/default/trees/0\n"
    )
