"""Real servers on loopback, as fixtures."""

import os
import subprocess
import sys
import threading
import time
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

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

    def list_directory(self, path):
        self.send_error(404)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def website(tmp_path):
    """Serves `tmp_path` at `.url`, and the path `.fallback` in place of an absent file."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Site, directory=tmp_path))
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.trouble = lambda path: None
    server.fallback = None
    server.logins = set()
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def bucket(monkeypatch):
    """An empty folder of the bucket that `scripts/with-s3` serves."""
    endpoint = os.environ.get("HICZARR_TEST_S3")
    if not endpoint:
        pytest.skip("there is no S3 server; run the tests under scripts/with-s3")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    return f"s3://tests/{uuid.uuid4().hex}"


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
