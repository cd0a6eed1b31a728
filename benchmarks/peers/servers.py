"""MLServer and BentoML. Each serves the model in its folder twice: as `plain`, and with batching as `batched`."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.service.servers import HOST, Server, free_port, running
from tallywood.arrays import Floats

MODEL_FILE = "model.joblib"
BATCHING = {"max_batch_size": 32, "max_batch_time": 0.01}


class PeerServer(NamedTuple):
    name: str
    serve: Callable[[Path, Path, int], AbstractContextManager[Server]]
    """From its programs' folder, the model's folder and a core."""
    path: str
    body: Callable[[Floats], Any]


def mlserver(
    programs: Path, folder: Path, core: int, runtime: str = "mlserver_sklearn.SKLearnModel", file: str = MODEL_FILE
) -> AbstractContextManager[Server]:
    """With the model inside the server's own process, which is fastest on one core."""
    port = free_port()
    settings = {"host": HOST, "http_port": port, "grpc_port": free_port(), "metrics_endpoint": None}
    (folder / "settings.json").write_text(json.dumps(settings | {"debug": False, "parallel_workers": 0}))
    for name, batching in {"plain": {}, "batched": BATCHING}.items():
        described = {"implementation": runtime, "parameters": {"uri": f"../{file}"}}
        (folder / name).mkdir()
        (folder / name / "model-settings.json").write_text(json.dumps({"name": name, **described, **batching}))
    ready = "/v2/models/plain/ready", "/v2/models/batched/ready"
    return running([programs / "mlserver", "start", folder], folder, core, port, *ready)


def bentoml(programs: Path, folder: Path, core: int) -> AbstractContextManager[Server]:
    port = free_port()
    (folder / "service.py").write_bytes(Path(__file__).with_name("bento_service.py").read_bytes())
    # Or it would send usage statistics, and keep files in the home folder.
    settings = ["env", "BENTOML_DO_NOT_TRACK=True", f"BENTOML_HOME={folder / 'home'}"]
    command = [*settings, programs / "bentoml", "serve", "service:Forest", "--host", HOST, "--port", port]
    return running(command, folder, core, port, "/readyz")


def tensor(rows: Floats, output: str = "predict_proba") -> dict[str, Any]:
    """A request of the Open Inference Protocol."""
    matrix = {"name": "rows", "datatype": "FP32", "shape": rows.shape, "data": rows.ravel().tolist()}
    return {"inputs": [matrix], "outputs": [{"name": output}]}


PEER_SERVERS = {
    "mlserver": PeerServer("MLServer", mlserver, "/v2/models/{}/infer", tensor),
    "bentoml": PeerServer("BentoML", bentoml, "/{}", lambda rows: {"rows": rows.tolist()}),
}
