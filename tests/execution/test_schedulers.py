"""The same results under every scheduler, and what a cluster is checked for."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import psutil
import pytest
from dask.diagnostics import Profiler

import hiczarr
from hiczarr.errors import ResourceError
from hiczarr.execution.allowance import allowed_memory
from hiczarr.execution.job import Job
from hiczarr.store.store import Store
from tests.servers import DaskCluster
from tests.sharing.jobs import analysis, contents


def whole_job(store, simulated):
    return [*analysis(store, simulated), ["classify", store, "--label", "label", "--folds", "2"]]


@pytest.fixture(scope="module")
def expected(simulated, tmp_path_factory):
    from hiczarr.cli.main import run

    store = tmp_path_factory.mktemp("sync") / "study.zarr"
    for line in whole_job(store, simulated):
        assert run([*map(str, line), "--dask-scheduler", "sync"]) == 0
    return contents(store)


@pytest.mark.parametrize("scheduler", ["threads", "processes", "address"])
@pytest.mark.slow
def test_every_byte_is_the_same(request, scheduler, expected, simulated, tmp_path, cli):
    if scheduler == "address":
        scheduler = request.getfixturevalue("dask_cluster").address
    for line in whole_job(tmp_path / "study.zarr", simulated):
        cli(*line, "--dask-scheduler", scheduler)
    assert contents(tmp_path / "study.zarr") == expected


def test_a_scheduler_file_reaches_both_workers(dask_cluster, study):
    with Job.start(study, dask_cluster.file) as job:
        pids = job.map(lambda _: time.sleep(0.05) or os.getpid(), range(12), label="")
    assert set(pids) == {process.pid for process in dask_cluster.processes[1:]}


def test_a_local_cluster_listens_on_loopback_only(study, expected):
    with Job.start(study, "local") as job:
        assert job.map(abs, [-1, -2], label="") == [1, 2]
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [s for p in family if p.status() != "zombie" for s in p.net_connections()]
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}


def test_an_existing_client_is_used(dask_cluster, study):
    from distributed import Client

    with Client(dask_cluster.address), Job.start(study) as job:
        assert job.map(lambda _: os.getpid(), [0], label="") != [os.getpid()]


def test_a_worker_of_another_version_is_reported(dask_cluster, study, cli):
    def set_version(version):
        import hiczarr.version

        hiczarr.version.__version__ = version

    worker = [min(dask_cluster.client.nthreads())]
    dask_cluster.client.run(set_version, "0.0.1", workers=worker)
    try:
        failed = cli("impute", study, "--dask-scheduler", dask_cluster.address, fails=True)
    finally:
        dask_cluster.client.run(set_version, hiczarr.__version__, workers=worker)
    assert f"{worker[0]} has hiczarr 0.0.1" in failed.err


def test_a_worker_that_cannot_see_the_store_is_reported(dask_cluster, study):
    with Job.start(study, dask_cluster.address) as job:
        study.rename(study.with_name("unmounted"))
        with pytest.raises(ResourceError, match="cannot see the store"):
            job.map(abs, [1], label="")


def test_a_worker_that_loses_sight_of_the_store_later_is_reported(dask_cluster, study):
    with Job.start(study, dask_cluster.address) as job:
        job.map(abs, [1], label="")
        study.rename(study.with_name("unmounted"))
        with pytest.raises(ResourceError, match="cannot see the store"):
            job.map(job.store.read(job.store.runs()[0]).file, ["cells/zarr.json"], label="")


def test_a_killed_worker_costs_only_its_tasks(dask_cluster, study, expected, tmp_path):
    from distributed import WorkerPlugin

    class DieOnce(WorkerPlugin):
        def transition(self, key, start, finish, **details):
            if finish == "memory" and not (tmp_path / "died").exists():
                (tmp_path / "died").touch(exist_ok=False)
                os.kill(os.getpid(), 9)

    dask_cluster.client.register_plugin(DieOnce())
    imputed = hiczarr.impute(study, method="schicstackl", dask_scheduler=dask_cluster.address)
    assert len(dask_cluster.client.nthreads()) == 1
    assert contents(study)[imputed.run.id] == expected[imputed.run.id]


LOSES_ITS_SCHEDULER = """
import os, sys
from hiczarr.errors import ResourceError
from hiczarr.execution.job import Job
try:
    with Job.start(sys.argv[1], sys.argv[2]) as job:
        job.map(lambda pid: os.kill(pid, 9), [int(sys.argv[3])], label="")
except ResourceError as error:
    print(error)
"""


def test_a_scheduler_that_dies_is_one_error_and_no_traceback(study, tmp_path):
    cluster = DaskCluster(tmp_path)
    try:
        cluster.add_worker()
        arguments = map(str, [study, cluster.file, cluster.processes[0].pid])
        command = [sys.executable, "-c", LOSES_ITS_SCHEDULER, *arguments]
        finished = subprocess.run(command, capture_output=True, text=True, check=True)
    finally:
        cluster.stop()
    assert "has stopped" in finished.stdout
    assert not finished.stderr


def threads_used(study, **options):
    def thread(_):
        time.sleep(0.01)
        return os.getpid(), threading.get_ident()

    with Job.start(study, **options) as job:
        return set(job.map(thread, range(12), label=""))


def test_workers_and_dasks_settings_decide_where_tasks_run(study):
    here = {(os.getpid(), threading.get_ident())}
    assert len(threads_used(study, workers=1)) == 1
    assert len(threads_used(study, workers=3)) == 3
    with dask.config.set(num_workers=1):
        assert len(threads_used(study)) == 1
        assert len(threads_used(study, workers=3)) == 3
    with dask.config.set(scheduler="synchronous"):
        assert threads_used(study) == here
        assert not threads_used(study, dask_scheduler="threads") & here
    with ThreadPoolExecutor(1) as pool, dask.config.set(scheduler=pool):
        assert threads_used(study) == {(os.getpid(), pool.submit(threading.get_ident).result())}
    with Profiler() as profiler:
        threads_used(study)
    assert len(profiler.results) == 12


def test_results_are_combined_in_one_order_on_workers_and_here(dask_cluster, study):
    def paired():
        with Job.start(study) as job:
            return job.reduce(str, lambda a, b: f"({a}{b})", range(7), label="")

    assert paired() == "(((01)(23))((45)6))"
    with dask.config.set({"scheduler-address": dask_cluster.address}):
        assert paired() == "(((01)(23))((45)6))"
        assert os.getpid() not in dict(threads_used(study))


@pytest.mark.parametrize("scheduler", ["processes", "local"])
def test_a_worker_process_counts_towards_the_budget(study, cli, scheduler):
    options = ["--dask-scheduler", scheduler, "--memory", "400MB"]
    assert "600 MB" in cli("verify", study, "--deep", *options, fails=True).err


def test_processes_give_way_to_threads_in_a_small_budget(study):
    with Job.start(study, memory="400MB") as job:
        pids = job.map(lambda _: os.getpid(), range(2), label="", prefer="processes")
    assert set(pids) == {os.getpid()}


def test_memory_limits_how_much_runs_at_once(study):
    def thread(_):
        time.sleep(0.02)
        return threading.get_ident()

    with Job.start(study, "threads", memory="1GB") as job:
        assert len(set(job.map(thread, range(6), label="", memory=500 * 10**6))) == 1
        with job.executor.holding(500 * 10**6):
            assert len(set(job.map(thread, range(6), label="", memory=150 * 10**6))) == 1
        assert list(job.stream(abs, range(0, -30, -1), label="")) == list(range(30))
        with pytest.raises(ResourceError, match=r"about 2\.3 GB of memory, and 1 GB is allowed"):
            job.map(thread, [0], label="", memory=2 * 10**9)


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/slurm/job/task", "slurm/job/memory.max"),
        ("4:memory:/slurm/job/task", "memory/slurm/job/memory.limit_in_bytes"),
    ],
)
def test_the_limit_of_a_parent_control_group_counts(tmp_path, line, file):
    (tmp_path / "cgroup").write_text(f"{line}\n1:cpu:/elsewhere\n")
    (tmp_path / file).parent.joinpath("task").mkdir(parents=True)
    (tmp_path / file).write_text("123456789\n")
    (tmp_path / file).parent.joinpath("task/memory.max").write_text("max\n")
    assert allowed_memory(tmp_path / "cgroup", tmp_path) == 123456789


@pytest.mark.parametrize(
    "option",
    [
        ["--dask-scheduler", "thread"],
        ["--dask-scheduler", __file__],
        ["--memory", "8"],
        ["--workers", "0"],
    ],
)
def test_a_bad_option_is_named(study, cli, option):
    assert option[0] in cli("impute", study, *option, fails=True).err
    assert not Store.open(study).runs("impute")
