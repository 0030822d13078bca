"""Who is writing, with which command and which versions. Light enough for `--help` to import."""

import getpass
import os
import sys
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from hiczarr.store.credentials import redact
from hiczarr.version import __version__

if TYPE_CHECKING:
    from hiczarr.schema.store import Origin

command: ContextVar[tuple[str, ...] | None] = ContextVar("command", default=None)
"""The command line that new records name."""

_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "keras", "jax", "zarr", "dask", "h5py")


def current_origin() -> "Origin":
    from hiczarr.schema.store import Origin

    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        user = str(os.getuid())
    words = command.get()
    return Origin(
        time=datetime.now(UTC),
        user=user,
        command=words and tuple(redact(os.fsencode(w).decode(errors="replace")) for w in words),
        versions=_versions(),
    )


@cache
def _versions() -> dict[str, str]:
    from importlib.metadata import PackageNotFoundError, version

    program = {"hiczarr": __version__, "python": sys.version.split()[0]}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):  # JAX has no wheel for some machines.
            program[name] = version(name)
    return program
