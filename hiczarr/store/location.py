"""A location that holds files, and Zarr group metadata as it is read from one."""

import json
import os
import queue
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple, TypeVar

from pydantic import ValidationError

from hiczarr.errors import DamageError, NewerError, StoreError
from hiczarr.schema.base import Model, is_unknown

MAX_FILE_BYTES = 2**31
MAX_JSON_BYTES = 2**29
THREADS = 8

T = TypeVar("T")
R = TypeVar("R")

METADATA = "zarr.json"
_OPENING = b'{"zarr_format":3,"node_type":"group","attributes":'


CLUTTER = re.compile(
    r"\.DS_Store|\._.*|\.localized|Thumbs\.db|[Dd]esktop\.ini|\.directory|\.(git)?keep"
    r"|\.nfs[0-9a-f]+|lost\+found|\.ipynb_checkpoints|\.Trash.*|\.Spotlight-V100|\.fseventsd"
)
"""Names that file managers and file systems leave in folders. Listings pass over them."""


class Listed(NamedTuple):
    key: str
    size: int
    modified: float


class Location(ABC):
    """Files by key, each written once. Picklable, so that workers reach the store themselves."""

    listable = True
    parallel_requests: ClassVar[int] = 1

    name: str
    """The location as messages and provenance may show it: without credentials."""

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @property
    def writable(self) -> bool:
        return False

    @abstractmethod
    def get(self, key: str, limit: int = MAX_FILE_BYTES) -> bytes | None:
        """The file's bytes; None only if it is known to be absent."""

    @abstractmethod
    def size(self, key: str) -> int | None:
        """The file's length; None only if it is known to be absent."""

    def list(self, prefix: str = "") -> Iterator[Listed]:
        """Every file below a folder."""
        raise StoreError(f"{self} cannot be listed.")

    def create(self, key: str, data: bytes | memoryview) -> bool:
        """Write the whole file unless it exists, and say whether this call wrote it."""
        raise self.read_only()

    def replace(self, key: str, data: bytes) -> None:
        """Write over a file in one step. Only for a damaged file, and to raise the format."""
        raise self.read_only()

    def protect(self, keys: Iterable[str]) -> None:  # noqa: B027
        """Take away the permission to write to these files, where files have one."""

    def delete(self, keys: Iterable[str]) -> None:
        raise self.read_only()

    def sync(self, keys: Iterable[str]) -> None:  # noqa: B027
        """Make sure that the names of created files outlast a power cut."""

    def free_bytes(self) -> int | None:
        return None

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Map over requests in order, as many at once as suits this kind of location."""
        if self.parallel_requests == 1:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(self.parallel_requests)
        try:
            yield from pool.map(function, items)
        finally:
            pool.shutdown(cancel_futures=True)

    def read_only(self) -> StoreError:
        return StoreError(
            f"{self} is read-only for you, and this command has to change it. "
            "Make a copy of your own with `hiczarr copy`, and work there."
        )

    def damaged(self, key: str, problem: str) -> DamageError:
        return DamageError(f"{key} in {self} {problem}.")

    def newer(self, subject: str) -> NewerError:
        return NewerError(f"{subject} in {self} was made by a newer hiczarr. Upgrade to use it.")

    def check_key(self, key: str) -> str:
        """Refuse a key that could name anything outside the store."""
        if "\\" in key or "\0" in key or not {"", ".", ".."}.isdisjoint(key.split("/")):
            raise self.damaged(repr(key), "is not a path inside the store")
        return key

    def check_size(self, key: str, size: int, limit: int) -> None:
        if size > limit:
            raise self.damaged(key, f"has {size:,} bytes where at most {limit:,} belong")


class _Daemons(Executor):
    """Threads that last as long as the process, and that it does not wait for when it ends.

    Ctrl-C while a `ThreadPoolExecutor` starts a thread leaves that one idle for ever, and Python
    then never exits.
    """

    def __init__(self, name: str) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        for _ in range(THREADS):
            threading.Thread(target=self._serve, name=f"hiczarr-{name}", daemon=True).start()

    def submit(self, function: Callable[..., R], /, *arguments: Any) -> Future[R]:  # type: ignore[override]
        future: Future[R] = Future()
        self._calls.put((future, partial(function, *arguments)))
        return future

    def _serve(self) -> None:
        while True:
            self._run(*self._calls.get())

    @staticmethod
    def _run(future: Future[R], call: Callable[[], R]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)


@cache
def background(name: str) -> Executor:
    """This process's threads for reading, or for writing."""
    return _Daemons(name)


os.register_at_fork(after_in_child=background.cache_clear)

M = TypeVar("M", bound=Model)


def encode_group(attributes: Model | dict[str, Any] | None = None) -> bytes:
    if isinstance(attributes, Model):
        return _OPENING + attributes.model_dump_json().encode() + b"}"
    return _OPENING + json.dumps(attributes or {}, separators=(",", ":")).encode() + b"}"


def is_group(data: bytes) -> bool:
    return data.startswith(_OPENING) and data.endswith(b"}")


def decode_group(kind: type[M], data: bytes, location: Location, key: str) -> M:
    if not is_group(data):
        raise location.damaged(key, "is not a group as hiczarr writes it")
    try:
        return kind.model_validate_json(data[len(_OPENING) : -1])
    except ValidationError as error:
        # Every other file has passed its checksum by now. The root changes only with the format.
        if is_unknown(error) and key != METADATA:
            raise location.newer(key) from None
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "the top"
        raise location.damaged(key, f"breaks the schema at {where}: {problem['msg']}") from None
