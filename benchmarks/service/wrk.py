"""Load from wrk, whose own cost is small beside any Python server's."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec

KEY = "a-key-for-benchmarks"
"""Sent to every server alike. Tallywood checks it, as it does by default; the peers check nothing."""

SCRIPT = """
local requests, sent = {}, 0
function init(args)
  local headers = {["Content-Type"] = "application/json", ["Authorization"] = "Bearer " .. args[2]}
  for body in io.lines(args[1]) do
    table.insert(requests, wrk.format("POST", nil, headers, body))
  end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
function done(summary, latency)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  print(errors, summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e6)
end
"""


class Load(NamedTuple):
    requests: float
    seconds: float
    p99: float


def pinned(command: Sequence[object], core: int | None) -> list[str]:
    return [str(word) for word in (command if core is None else ["taskset", "-c", core, *command])]


def load(url: str, bodies: Sequence[object], clients: int, seconds: int, core: int | None = None) -> Load:
    """Each client posts the next of these JSON bodies as soon as it has its answer. Every request must succeed."""
    with TemporaryDirectory() as folder:
        script, lines = Path(folder, "post.lua"), Path(folder, "bodies")
        script.write_text(SCRIPT)
        lines.write_bytes(msgspec.json.Encoder().encode_lines(bodies))
        command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}", "--timeout", 30, "-s", script, url, "--", lines, KEY]
        output = subprocess.run(pinned(command, core), check=True, capture_output=True, text=True).stdout
    errors, *measured = map(float, output.splitlines()[-1].split())
    if errors:
        raise RuntimeError(f"{errors:,.0f} requests to {url} failed.")
    return Load(*measured)
