"""The calls that concern a model once it is live."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal
from urllib.parse import quote

from tallywood.client import batches
from tallywood.client.connection import Connection, route, warn, without_none
from tallywood.client.shapes import Dataset
from tallywood.client.uploads import Data, Reading, stored_name
from tallywood.errors import InvalidInput

OUTCOMES_AT_ONCE = 10_000


@dataclass(frozen=True)
class Monitored:
    _connection: Connection = field(repr=False)
    name: str
    version: int | str | None = None

    def drift(self, since: date | str | None = None) -> dict[str, Any]:
        """What was sent in the last seven days, or `since`, against what was learnt: the worst column first."""
        return self._connection.get(self._below("drift"), version=self.version, since=since and str(since))

    def add_drift_reference(self, data: Data, *, reading: Reading = None) -> None:
        """Give training counts to a version that has none, from the rows that it was trained on."""
        request = {"dataset": stored_name(self._connection, data, reading), "version": self.version}
        self._connection.result(self._below("drift", "reference"), request)

    def logging(self) -> dict[str, Any]:
        """What the prediction log keeps, and for how many days."""
        return self._connection.get(self._below("logging"))

    def set_logging(self, keep: Literal["nothing", "answers", "rows"], days: float | None = None) -> dict[str, Any]:
        return self._connection.call("PUT", self._below("logging"), without_none({"keep": keep, "days": days}))

    def logged(self, id: str | int) -> dict[str, Any]:
        """When a prediction was made, by which version, for which key, its answer, and its row if that was kept."""
        return self._connection.get(self._entry(id))

    def erase(self, id: str | int) -> None:
        """Remove every prediction and outcome with this id from the log."""
        self._connection.delete(self._entry(id))

    def add_outcomes(self, outcomes: batches.Rows, *, reading: Reading = None) -> dict[str, Any]:
        """Tell what really happened: a file, a data frame or dicts, with `id` and `actual`."""
        source = batches.source_of(outcomes, reading)
        total: dict[str, Any] = {"received": 0, "unknown": 0, "warnings": list(source.warnings)}
        for start in range(0, source.length, OUTCOMES_AT_ONCE):
            rows = source.take(start, min(start + OUTCOMES_AT_ONCE, source.length))
            part = self._connection.call("POST", self._below("outcomes"), {"outcomes": list(map(_outcome, rows))})
            total = {name: so_far + part[name] for name, so_far in total.items()}
        warn(total["warnings"])
        return total

    def performance(self, since: date | str | None = None) -> dict[str, Any]:
        """Traffic and metrics on the outcomes, by version and by day, and each challenger beside its champion."""
        report = self._connection.get(self._below("performance"), since=since and str(since))
        warn(report["warnings"])
        return report

    def replay(self) -> dict[str, Any]:
        """Have this version answer the log's kept rows. Tells how many answers change, and whether for the better."""
        return self._connection.result(self._below("replay"), {"version": self.version})

    def log_dataset(self, name: str) -> Dataset:
        """Make a dataset of the kept rows that have outcomes."""
        self._connection.result(self._below("log", "dataset"), {"name": name})
        return self._connection.get(route("datasets", name))

    def challenge(self, share: float, alias: str = "default") -> dict[str, Any]:
        """Give this version a share of an alias's requests. Promoting either side ends the trial."""
        champion, challenger = (
            self._connection.get(self._below("versions", reference))["version"]
            for reference in (alias, self.version or "default")
        )
        target = {"version": champion, "challenger": {"version": challenger, "share": share}}
        answer = self._connection.call("PUT", self._below("aliases", alias), target)
        warn(answer.get("warnings", []))
        return answer

    def _below(self, *segments: object) -> str:
        return route("models", self.name, *segments)

    def _entry(self, id: str | int) -> str:
        # Left as they are, `.` and `..` would address the model itself.
        return f"{self._below('log')}/{quote(str(id), safe='').replace('.', '%2E')}"


def _outcome(row: Mapping[str, Any]) -> dict[str, Any]:
    if "id" not in row or "actual" not in row:
        raise InvalidInput("An outcome needs `id` and `actual`. Give the columns those names.", "missing_column")
    return {"id": row["id"], "actual": row["actual"]}
