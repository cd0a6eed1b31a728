import os
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from fsspec import get_filesystem_class

from app.config import Settings
from app.services import folders
from app.services.backend import Backend
from app.storage import Artifacts, StorageAway
from tests.service.harness import until
from tests.service.servers import HOST


def store(artifacts, folder, content=b"rows"):
    with artifacts.scratch() as scratch:
        (scratch / "output").mkdir()
        (scratch / "output" / "file").write_bytes(content)
        artifacts.store(scratch / "output", folder)


@pytest.fixture
def bucket_at(s3, monkeypatch):
    """Points S3's clients at a port of the test's own, and gives a storage URL there."""

    def point(port):
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{port}")
        get_filesystem_class("s3").clear_instance_cache()
        return f"s3://{s3.BUCKET}/{port}"

    yield point
    get_filesystem_class("s3").clear_instance_cache()


@contextmanager
def refusing_deletions(endpoint, protected):
    """Passes calls on to S3, but refuses as Amazon does to delete keys that contain a word in `protected`."""

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            refusal = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
            is_protected = any(word in self.path + body.decode(errors="replace") for word in protected)
            if is_protected and self.command == "DELETE":
                reply = httpx.Response(403, content=refusal)
            elif is_protected and self.path.endswith("?delete"):
                reply = httpx.Response(200, content=b"<DeleteResult>%s</DeleteResult>" % refusal)
            else:
                headers = dict(self.headers)
                reply = httpx.request(
                    self.command, endpoint + self.path, headers=headers, content=body, trust_env=False
                )
            self.send_response_only(reply.status_code)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer  # noqa: N815

    with ThreadingHTTPServer((HOST, 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy.server_port
        proxy.shutdown()


def test_storing_into_a_folder_again_adds_and_replaces_files(tmp_path):
    artifacts = Artifacts(Settings(data_dir=tmp_path, storage_url=None))
    for files in ({"kept": "old", "replaced": "old"}, {"replaced": "new"}):
        with artifacts.scratch() as scratch:
            (scratch / "output").mkdir()
            for name, text in files.items():
                (scratch / "output" / name).write_text(text)
            artifacts.store(scratch / "output", "folder")
    assert [artifacts.read("folder", name) for name in ("kept", "replaced")] == [b"old", b"new"]


def test_a_data_folder_under_a_tilde_is_one_folder_in_the_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    backend = Backend.connect(Settings(data_dir="~/tw", database_url=None, storage_url=None))
    backend.database.migrate()
    store(backend.artifacts, "folder")

    assert list(tmp_path.iterdir()) == [tmp_path / "home"]
    assert {"tallywood.db", "artifacts", "scratch"} <= {path.name for path in tmp_path.glob("home/tw/*")}


def test_scratch_space_is_cleared_only_when_nobody_holds_it(tmp_path):
    artifacts = Artifacts(Settings(data_dir=tmp_path, storage_url=None))
    with artifacts.scratch() as held:
        (abandoned := held.with_name("abandoned")).mkdir()
        for folder in (held, abandoned):
            os.utime(folder, (0, 0))
        artifacts.clear_abandoned_scratch()

        assert (held.exists(), abandoned.exists()) == (True, False)


@pytest.mark.slow
def test_a_refused_deletion_is_logged_and_tried_again_and_holds_up_no_other(new_deployment, s3, bucket_at, caplog):
    protected = {"first"}
    with (
        refusing_deletions(s3.environment["AWS_ENDPOINT_URL"], protected) as port,
        new_deployment("sqlite", storage_url=bucket_at(port)) as deployment,
    ):
        backend = deployment.backend()
        for folder in ("first", "second"):
            store(backend.artifacts, folder)
            with backend.database.write() as session:
                folders.discard(session, folder)

        def left_by_a_sweep():
            folders.sweep(backend)
            return deployment.stored_folders()

        until(lambda: left_by_a_sweep() == {"first"}, 30)
        assert "Access Denied" in caplog.text
        protected.clear()
        until(lambda: not left_by_a_sweep(), 30)


@pytest.mark.slow
@pytest.mark.parametrize(
    "use",
    [
        lambda artifacts: artifacts.read("folder", "file"),
        lambda artifacts: artifacts.open("folder", "file"),
        lambda artifacts: artifacts.remove("folder"),
        lambda artifacts: artifacts.check(),
        lambda artifacts: store(artifacts, "folder", bytes(30 * 2**20)),
    ],
    ids=["read", "open", "remove", "check", "store"],
)
def test_a_bucket_that_never_answers_is_given_up_after_two_attempts(tmp_path, bucket_at, use):
    with socket.create_server((HOST, 0)) as silent:  # The kernel accepts connections for it.
        url = bucket_at(silent.getsockname()[1])
        with pytest.raises(StorageAway):
            use(Artifacts(Settings(data_dir=tmp_path, storage_url=url, storage_timeout_seconds=0.3)))

        silent.setblocking(False)
        attempts = 0
        with suppress(BlockingIOError):
            while True:
                silent.accept()[0].close()
                attempts += 1
    assert attempts <= 2
