"""For tests in which the prediction log cannot be written."""

import re
from contextlib import contextmanager


def log_losses(server):
    page = server.api.get(f"{server.url}/metrics").text
    return float(re.search(r'tallywood_log_dropped_total{reason="write_failed"} (\S+)', page)[1])


@contextmanager
def losing_the_log(server, name):
    """A loaded model whose log is on. Afterwards it must lack the id `lost`, and work again."""
    api = server.api
    api.train_quickly(name)
    api.predict(name).raise_for_status()
    api.put(f"/models/{name}/logging", json={"keep": "rows"}).raise_for_status()
    yield
    api.predict(name, ids=["kept"]).raise_for_status()
    assert [api.get(f"/models/{name}/log/{each}").status_code for each in ("lost", "kept")] == [404, 200]
    api.delete(f"/models/{name}").raise_for_status()
