"""Real servers on loopback, as fixtures."""

import os
import re
import subprocess
import sys
import threading
import time
import uuid
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pytest


class Site(SimpleHTTPRequestHandler):
    """Serves files with no listing and no ranges. `server.trouble(path)` may name an error code."""

    def send_head(self):
        self.server.logins.add(self.headers.get("Authorization"))
        if status := self.server.trouble(self.path):
            return self.send_error(status)
        if self.server.fallback and not Path(self.translate_path(self.path)).exists():
            self.path = self.server.fallback
        return super().send_head()

    def send_header(self, keyword, value):
        if keyword not in self.server.withheld:
            super().send_header(keyword, value)

    def list_directory(self, path):
        self.send_error(404)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def website(tmp_path):
    """Serves `tmp_path` at `.url`, and the path `.fallback` in place of an absent file.

    It does not send the headers in `.withheld`.
    """
    with _serving(partial(Site, directory=tmp_path)) as server:
        server.trouble = lambda path: None
        server.fallback = None
        server.logins, server.withheld = set(), set()
        yield server


@contextmanager
def _serving(handler):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


class OddService(BaseHTTPRequestHandler):
    """Just enough of S3 to show what some services do. It ignores `If-None-Match`."""

    def answer(self):
        files, url = self.server.files, urlsplit(self.path)
        key = unquote(url.path).removeprefix("/tests").lstrip("/")
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = 200, b""
        if f"/{self.server.region}/s3/" not in self.headers.get("Authorization", ""):
            status = 301
        elif self.command == "PUT":
            files[key] = sent
        elif self.command in ("POST", "DELETE"):
            gone = re.findall("<Key>(.*?)</Key>", sent.decode()) or [key]
            rows = "".join(f"<Deleted><Key>{name}</Key></Deleted>" for name in gone)
            body = f"<DeleteResult>{rows}</DeleteResult>".encode()
            for name in gone:
                files.pop(name, None)
        elif key in files:
            body = files[key]
        elif not self.server.allows_listing:
            status = 403
        elif "list-type" in url.query:
            rows = "".join(
                f"<Contents><Key>{name}</Key><Size>{len(data)}</Size>"
                "<LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
                for name, data in files.items()
                if name.startswith(parse_qs(url.query)["prefix"][0])
            )
            body = f"<ListBucketResult>{rows}</ListBucketResult>".encode()
        else:
            status = 404
        self.send_response(status)
        self.send_header("x-amz-bucket-region", self.server.region)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT")
        self.send_header("ETag", '"0"')
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def log_message(self, *arguments):
        pass


@pytest.fixture
def odd_service(monkeypatch):
    """Serves the dictionary `.files` as the bucket `tests`, in `.region`."""
    with _serving(OddService) as server:
        server.files, server.region, server.allows_listing = {}, "us-east-1", True
        _use_endpoint(monkeypatch, server.url)
        yield server


@pytest.fixture
def bucket(monkeypatch):
    """An empty folder of the bucket that `scripts/with-s3` serves."""
    endpoint = os.environ.get("HICZARR_TEST_S3")
    if not endpoint:
        pytest.skip("there is no S3 server; run the tests under scripts/with-s3")
    _use_endpoint(monkeypatch, endpoint)
    return f"s3://tests/{uuid.uuid4().hex}"


def _use_endpoint(monkeypatch, endpoint):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    monkeypatch.setenv("AWS_REGION", "us-east-1")


class DaskCluster:
    """A scheduler and its workers, each a process of its own."""

    def __init__(self, folder):
        self.file = folder / "scheduler.json"
        self.processes = []
        self._start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        deadline = time.monotonic() + 120
        while not self.file.exists():
            assert time.monotonic() < deadline, "the scheduler did not start"
            time.sleep(0.05)

    def add_worker(self):
        options = ("--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0")
        return self._start("worker", *options)

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def _start(self, role, *options):
        command = [sys.executable, "-m", "dask", role, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--scheduler-file", str(self.file), *options]
        self.processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        return self.processes[-1]


@pytest.fixture(scope="module")
def dask_cluster(tmp_path_factory):
    """A real scheduler with two workers. `.file` and `.address` both reach it."""
    from distributed import Client

    cluster = DaskCluster(tmp_path_factory.mktemp("dask"))
    try:
        cluster.add_worker()
        cluster.add_worker()
        with Client(scheduler_file=str(cluster.file), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            cluster.client, cluster.address = client, client.scheduler.address
            yield cluster
    finally:
        cluster.stop()
