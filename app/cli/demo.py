"""A first look: trains on the iris flowers and predicts one, all through the public API."""

import json
import logging
import time
from contextlib import suppress
from typing import Any

import httpx

MODELS = {
    "iris": "flt",
    "iris-random-forest": "random_forest",
    "iris-adaboost": "adaboost",
    "iris-gradient-boosting": "gradient_boosting",
}
FLOWER = {"sepal_length": 6.2, "sepal_width": 2.7, "petal_length": 4.9, "petal_width": 1.7}
VOTES_SHOWN = 5


def run_demo(url: str, api_key: str | None) -> None:
    headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
    with httpx.Client(base_url=f"{url}/api/v1", headers=headers, timeout=60, trust_env=False) as client:
        _say("Starting. The first start compiles the kernels, which takes a minute or two.")
        _await_health(client, url)
        logging.disable(logging.INFO)  # A line for each request would bury the demo.
        try:
            _call(client, "POST", "/datasets", files={"file": ("iris.csv", _iris_csv())})
            _say("\nUploaded the dataset iris: 150 flowers of three species.\n")
            for name, algorithm in MODELS.items():
                _show_version(name, _trained(client, name, algorithm))
            answer = _call(client, "POST", "/models/iris/predict", json={"rows": [FLOWER], "votes": True})
        except (httpx.HTTPError, RuntimeError) as error:
            _say(f"The demo stopped, and the service keeps running. {error}")
            return
        finally:
            logging.disable(logging.NOTSET)
    _show_prediction(answer["predictions"][0])
    _show_commands(url, bool(api_key))


def _say(text: str) -> None:
    print(text, flush=True)


def _call(client: httpx.Client, method: str, path: str, **request: Any) -> Any:
    response = client.request(method, path, **request)
    if response.is_error:
        raise RuntimeError(response.json()["detail"])
    return response.json()


def _await_health(client: httpx.Client, url: str) -> None:
    while True:
        with suppress(httpx.TransportError):
            if client.get(f"{url}/health").is_success:
                return
        time.sleep(0.2)


def _iris_csv() -> str:
    from sklearn.datasets import load_iris

    iris = load_iris()
    rows = [[*row, iris.target_names[label]] for row, label in zip(iris.data.tolist(), iris.target, strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in [[*FLOWER, "species"], *rows])


def _trained(client: httpx.Client, name: str, algorithm: str) -> dict[str, Any]:
    """The version that is served, trained now unless an earlier start did so."""
    served = f"/models/{name}/versions/default"
    if client.get(served).json().get("state") != "ready":
        request = {"name": name, "dataset": "iris", "target": "species", "algorithm": algorithm}
        job = _call(client, "POST", "/models", json=request)
        while job["state"] in ("queued", "running"):
            job = _call(client, "GET", f"/jobs/{job['id']}", params={"wait": 30})
        if job["state"] != "succeeded":
            raise RuntimeError(job["error"] or "Its job was cancelled.")
    return _call(client, "GET", served)


def _show_version(name: str, version: dict[str, Any]) -> None:
    metrics = version["metrics"]
    score = f"accuracy {metrics['accuracy']:.3f} by {metrics['method'].replace('_', ' ')}" if metrics else ""
    _say(f"  {name:24} version {version['version']}  {version['n_trees']:4} trees  {score}")


def _show_prediction(prediction: dict[str, Any]) -> None:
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
        f"\nTry these, or open {url}/docs. Ctrl-C stops the service.\n\n"
        f"  {curl} {url}/api/v1/models/iris/predict -H 'Content-Type: application/json' -d '{body}'\n"
        f"  {curl} {url}/api/v1/models/iris/versions/default\n"
        f"  {curl} {url}/api/v1/models/iris/versions/default/trees/0\n"
    )
