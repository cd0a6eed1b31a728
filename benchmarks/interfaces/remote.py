"""Tallywood as a service. A sample is stored as the dataset of its name, and the served forest as a model."""

from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode
from uuid import uuid4

from benchmarks.interfaces.local import Interface, run, run_python
from benchmarks.interfaces.sample import COMPARED, COMPARED_TREES, FOLDS, TARGET, Sample
from benchmarks.service.servers import API, COMMAND, Service, predict_path
from tallywood.client import RemoteModel
from tallywood.client.shapes import Candidate

CANDIDATES = [Candidate(algorithm=name, params={"n_estimators": COMPARED_TREES}) for name in COMPARED]


def new_name() -> str:
    return uuid4().hex


@dataclass
class Remote(Interface):
    service: Service


class Http(Remote):
    """With bodies that are encoded already, and answers that are not decoded."""

    name = "HTTP"

    def nothing(self, sample: Sample) -> None:
        self.service.send("/health")

    def upload(self, sample: Sample) -> None:
        self.service.upload(new_name(), sample.file)

    def training(self, sample: Sample) -> None:
        self.service.run_job("/models", name=new_name(), dataset=sample.name, target=TARGET, **sample.forest)

    def evaluation(self, sample: Sample) -> None:
        self.service.run_job(f"/models/{self.served.name}/evaluate", dataset=sample.name)

    def predict(self, sample: Sample, **options: bool) -> None:
        query = f"?{urlencode(dict.fromkeys(options, 'true'))}" if options else ""
        self.service.send(predict_path(self.served.name) + query, sample.json_rows)

    def scoring(self, sample: Sample) -> None:
        job = self.service.run_job(f"/models/{self.served.name}/score", dataset=sample.name)
        self.service.send(f"{API}/jobs/{job['id']}/result?format=csv")

    def comparison(self, sample: Sample) -> None:
        request = {"dataset": sample.name, "target": TARGET, "candidates": CANDIDATES}
        self.service.run_job("/comparisons", folds=FOLDS, repeats=1, **request)

    def loading(self, sample: Sample) -> None:
        self.service.send_file(f"/models/{new_name()}/import", sample.name, sample.model_file)


@dataclass
class OpenInference:
    served: Sample
    service: Service
    name = "`/v2`"

    def nothing(self, sample: Sample) -> None:
        self.service.send("/v2/health/live")

    def predict(self, sample: Sample) -> None:
        self.service.send(f"/v2/models/{self.served.name}/infer", sample.json_tensor)


class PythonClient(Remote):
    """It predicts pandas frames."""

    name = "client"

    @cached_property
    def model(self) -> RemoteModel:
        return self.service.client.model(self.served.name)

    def nothing(self, sample: Sample) -> None:
        self.service.client.health()

    def upload(self, sample: Sample) -> None:
        self.service.client.upload(sample.file, new_name())

    def training(self, sample: Sample) -> None:
        self.service.client.train(sample.name, TARGET, name=new_name(), **sample.forest)

    def evaluation(self, sample: Sample) -> None:
        self.model.evaluate(sample.name)

    def predict(self, sample: Sample, **options: bool) -> None:
        self.model.predict(sample.pandas, **options)  # type: ignore[arg-type]

    def scoring(self, sample: Sample) -> None:
        self.model.score(sample.name, sample.folder / "scored.csv")

    def comparison(self, sample: Sample) -> None:
        self.service.client.compare(sample.name, TARGET, CANDIDATES, folds=FOLDS, repeats=1)

    def loading(self, sample: Sample) -> None:
        self.service.client.import_model(new_name(), sample.model_file)

    def start_up(self, sample: Sample) -> None:
        client, row = f"tallywood.Client({self.service.url()!r})", sample.frame.row(0, named=True)
        run_python(f"import tallywood; {client}.predict({self.served.name!r}, {row})")


class CommandLine(Remote):
    """Each call is a new process."""

    name = "command line"

    def call(self, *words: object) -> None:
        run(COMMAND, *words, "--url", self.service.url())

    def nothing(self, sample: Sample) -> None:
        self.call("jobs", "--limit", 1, "--json")

    def upload(self, sample: Sample) -> None:
        self.call("upload", sample.file, "--name", new_name())

    def training(self, sample: Sample) -> None:
        forest = "-a", "random_forest", "-p", f"n_estimators={sample.trees}", "--evaluation", "none"
        self.call("train", sample.name, "--target", TARGET, "--name", new_name(), *forest)

    def evaluation(self, sample: Sample) -> None:
        self.call("evaluate", self.served.name, sample.name)

    def predict(self, sample: Sample, **options: bool) -> None:
        self.call("predict", self.served.name, sample.file, "--json", *(f"--{option}" for option in options))

    def scoring(self, sample: Sample) -> None:
        self.call("predict", self.served.name, sample.file, "--output", sample.folder / "scored.csv")

    def comparison(self, sample: Sample) -> None:
        candidates = (f"--algorithm={name} n_estimators={COMPARED_TREES}" for name in COMPARED)
        self.call("compare", sample.name, "--target", TARGET, "--folds", FOLDS, "--repeats", 1, *candidates)

    def loading(self, sample: Sample) -> None:
        self.call("import", new_name(), sample.model_file)
