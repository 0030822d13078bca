"""The memory that this job is really allowed."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hiczarr.errors import InputError

_SMALLEST_BUDGET = 100 * 10**6


def parse_memory(memory: int | str) -> int:
    from dask.utils import parse_bytes

    with suppress(ValueError, OverflowError):
        if (size := parse_bytes(memory)) >= _SMALLEST_BUDGET:
            return size
    raise InputError(f"--memory {memory!r}: give 100MB or more, with its unit, as in 8GB.")


def format_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def allowed_memory(
    membership: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")
) -> int:
    """The machine's memory, or the tightest limit on this process's control group."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([machine, *_cgroup_limits(membership, mount)])


def release_freed_memory() -> None:
    """glibc keeps what threads have freed, so a command of many steps would grow with each one."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _cgroup_limits(membership: Path, mount: Path) -> Iterator[int]:
    # Dask looks only at the top group. Slurm limits the job's group, and runs tasks below it.
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                file = mount / level / "memory.max"
            elif "memory" in controllers.split(","):
                file = mount / "memory" / level / "memory.limit_in_bytes"
            else:
                continue
            with suppress(OSError, ValueError):  # No such file, or "max".
                yield int(file.read_text())
