"""Commands in processes of their own, which can be stopped at a chosen write."""

import itertools
import multiprocessing
import os
import resource
import sys

# Forked from one process that has done the slow imports.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    ["hiczarr.study", "hiczarr.cli.main", "numba", "zarr", "h5py", "dask", "sklearn.linear_model"]
)
_WRITES = ("os.link", "os.mkdir", "os.remove", "os.rmdir")


class Command:
    """Runs command lines in turn. It sends itself `signal` just before write number `at`."""

    def __init__(self, folder, *lines, signal=None, at=None, largest_file=None):
        self._output = folder / f"output-{os.urandom(4).hex()}"
        lines = [list(map(str, line)) for line in lines]
        arguments = (lines, self._output, dict(os.environ), signal, at, largest_file)
        self._process = _context.Process(target=_run, args=arguments)
        self._process.start()

    def wait(self):
        self._process.join(300)
        self._process.kill()
        self.code, self.output = self._process.exitcode, self._output.read_text()
        return self

    @property
    def writes(self):
        return int(self.output.rpartition("writes: ")[2])


def _run(lines, output, environment, signal, at, largest_file):
    from hiczarr.cli.main import run

    os.environ.update(environment)
    sys.stdout = sys.stderr = output.open("w", buffering=1)
    writes = itertools.count()

    def watch(event, arguments):
        if event in _WRITES and ".zarr" in str(arguments[0]) and next(writes) == at:
            os.kill(os.getpid(), signal)

    sys.addaudithook(watch)
    if largest_file:
        sys.dont_write_bytecode = True  # Python would leave cut .pyc files, and fail on them later.
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    code = next(filter(None, map(run, lines)), 0)
    print(f"writes: {next(writes)}")  # noqa: T201
    sys.exit(code)
