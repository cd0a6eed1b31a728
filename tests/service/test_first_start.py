"""A service is closed from its first start, and its own user gets in with no set-up."""

import re
import shutil
import stat
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from app.scopes import KeyScope
from app.services import keys
from tallywood import Client
from tallywood.client import ServiceError
from tallywood.client.discovery import advertising, find_key
from tests.needs import require, require_curl
from tests.service.harness import COMMAND, Terminal, at_once, is_gone, problem, until
from tests.service.servers import HOST, free_port

NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen {host}:{port}; location / {{ proxy_pass {url}; }} }}
}}
"""


@pytest.fixture
def deployment(new_deployment, monkeypatch):
    monkeypatch.delenv("TALLYWOOD_API_KEY", raising=False)
    with new_deployment(auth=None) as fresh:
        yield fresh


@contextmanager
def stranger(port=0):
    """Another program, which notes the keys that it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.keys.append(self.headers["Authorization"])
            self.send_response_only(204)
            self.end_headers()

    with ThreadingHTTPServer((HOST, port), Handler) as server:
        server.keys = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def paste(command):
    require_curl()
    return subprocess.run(["sh", "-c", f"{command} --fail"], capture_output=True, check=True, text=True).stdout


def test_starts_that_race_make_one_key_that_only_its_owner_reads(deployment):
    backends = [deployment.backend() for _ in range(4)]
    left_behind = deployment.settings["data_dir"] / "admin.key"
    left_behind.write_text("of a start that died before its commit")
    left_behind.chmod(0o644)

    [file] = set(at_once(*(lambda backend=backend: keys.admin_key_file(backend) for backend in backends)))

    [stored] = keys.list_all(backends[0])
    assert stored.sha256 == keys.digest(deployment.admin_key.encode())
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize("settings", [{"api_key": "mine"}, {"auth": "local"}], ids=str)
def test_no_key_is_made_for_a_service_that_needs_none(deployment, settings):
    backend = deployment.backend(**settings)
    assert keys.admin_key_file(backend) is None
    assert keys.list_all(backend) == []


def test_a_revoked_first_key_is_neither_offered_nor_replaced_until_its_user_writes_another(deployment):
    backend = deployment.backend()
    file = keys.admin_key_file(backend)
    keys.revoke(backend, keys.list_all(backend)[0].id)
    assert keys.admin_key_file(backend) is None
    assert len(keys.list_all(backend)) == 1

    file.write_text(keys.create(backend, "second", KeyScope.ADMIN)[1])
    assert keys.admin_key_file(backend) == file


@pytest.mark.slow
@pytest.mark.parametrize("holds", [None, "scratch"], ids=["no folder", "the folder of a service on Postgres"])
def test_keys_are_not_made_where_no_service_keeps_its_data(new_deployment, tmp_path, holds):
    if holds:
        (tmp_path / "tallywood-data" / holds).mkdir(parents=True)
    before = set(tmp_path.rglob("*"))
    with new_deployment("sqlite") as deployment:
        environment = deployment.environment(data_dir=None)
    done = subprocess.run([COMMAND, "keys", "create"], env=environment, cwd=tmp_path, capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (1, "")
    assert "No service keeps its data here" in done.stderr
    assert set(tmp_path.rglob("*")) == before


def test_a_note_counts_only_while_its_process_keeps_it_and_listens_there(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (key_file := tmp_path / "admin.key").write_text("secret\n")
    with stranger() as server:
        port = server.server_port
        with advertising(key_file):
            [note] = (tmp_path / "tallywood/servers").iterdir()
            content = note.read_bytes()
            assert find_key(HOST, port) == "secret"
            assert find_key("::1", port) is None
            assert find_key(HOST, free_port()) is None
        note.write_bytes(content)  # As if a killed server's number had gone to this process.
        assert find_key(HOST, port) is None
        with advertising(key_file):
            assert not note.exists()


def test_a_server_with_no_writable_home_starts_all_the_same(tmp_path, monkeypatch, caplog):
    (file := tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(file))
    with advertising(file):
        assert "TALLYWOOD_API_KEY" in caplog.text


@pytest.mark.slow
def test_the_key_goes_to_its_own_server_and_never_to_another_holder_of_the_port(deployment):
    port = free_port()
    with Client(f"http://localhost:{port}") as client:  # Made before there is a key.
        server = deployment.serve("--no-worker", "--processes", "2", "--port", str(port))
        assert client.models() == []
        assert deployment.run("models", url=server.url).returncode == 0
        with Client(server.url, "wrong") as other, pytest.raises(ServiceError, match=r"admin\.key"):
            other.models()
        with stranger() as neighbour, Client(f"http://{HOST}:{neighbour.server_port}") as misdirected:
            misdirected.health()

        server.kill()  # Its note stays behind.
        with stranger(port) as successor:
            client.health()
        assert neighbour.keys == successor.keys == [None]

        again = deployment.serve("--no-worker", "--port", str(port))
        assert client.models() == []
    assert deployment.admin_key not in server.log + again.log


@pytest.mark.slow
def test_behind_a_bare_proxy_a_new_service_is_closed(deployment, tmp_path):
    nginx = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    require(nginx, "needs nginx")
    server, port = deployment.serve("--no-worker"), free_port()
    (tmp_path / "nginx.conf").write_text(NGINX.format(host=HOST, port=port, url=server.url))
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            transport = httpx.HTTPTransport(retries=8)  # Until nginx listens.
            caller = httpx.Client(base_url=f"http://{HOST}:{port}", transport=transport, trust_env=False)
            for path in ("/health", "/docs", "/openapi.json", "/", "/console/main.js", "/v2/health/ready"):
                assert caller.get(path).status_code == 200
            for method, path in [("GET", "datasets"), ("DELETE", "models/a"), ("POST", "models/a/predict")]:
                problem(caller.request(method, f"/api/v1/{path}"), 401)
            assert caller.get("/metrics").status_code == caller.get("/v2").status_code == 401
            assert caller.get("/api/v1/models", headers={"Authorization": f"Bearer {deployment.admin_key}"}).is_success
        finally:
            proxy.terminate()


@pytest.mark.slow
def test_the_demo_runs_again_and_brings_back_nothing_that_was_deleted(deployment):
    server = deployment.serve("--demo")
    server.wait_for(lambda: "trees/0" in server.log or "demo stopped" in server.log)
    predicted, *_ = (paste(command) for command in re.findall(r"curl .*", server.log))
    assert "votes" in predicted
    assert deployment.admin_key not in server.log
    with Client(server.url) as client:
        assert [model["default_version"] for model in client.models()] == [1, 1, 1, 1]
        client.delete_model("iris")
        client.delete_dataset("iris")
    children = server.descendants()
    assert server.stop() == 0
    until(lambda: all(map(is_gone, children)))
    assert "Traceback" not in server.log

    # As in a data folder whose keys were all made by hand.
    key = deployment.admin_key
    (deployment.settings["data_dir"] / "admin.key").unlink()
    server = deployment.serve("--demo", kind=Terminal)
    _, [command] = server.await_welcome()
    assert "iris-adaboost" in paste(command)
    assert "demo stopped" not in server.shown
    with Client(server.url, key) as client:
        assert [model["default_version"] for model in client.models()] == [1, 1, 1]
        assert client.datasets() == []
    assert len(keys.list_all(deployment.backend())) == 1
