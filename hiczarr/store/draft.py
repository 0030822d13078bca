"""Writing a run that does not exist yet, in blocks from which a killed job resumes."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from hiczarr.errors import StoreError
from hiczarr.schema.base import Document
from hiczarr.schema.store import File, Manifest, Receipt, Recipe, Run, Summary
from hiczarr.store.layout import PENDING, UNFINISHED
from hiczarr.store.location import (
    MAX_JSON_BYTES,
    METADATA,
    THREADS,
    Location,
    background,
    encode_group,
)
from hiczarr.store.reader import RunData, describe, is_intact

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray


_WAITING_BYTES = 2**26

T = TypeVar("T")
R = TypeVar("R")


class Draft:
    """A run's folder while it fills. Each file is written once, and synced in the background."""

    def __init__(
        self,
        location: Location,
        path: str,
        resumable: bool = False,
        arrays: Mapping[str, bytes] | None = None,
    ) -> None:
        self.location, self.path, self.resumable = location, path, resumable
        self.stages = 0
        """How many rounds of tasks have written here; it keeps their receipts apart."""
        self._arrays = dict(arrays or {})
        self._files: dict[str, File] = {}
        self._waiting: dict[str, tuple[int, Future[File]]] = {}
        self._lock = threading.Lock()
        self._finished = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Draft, (self.location, self.path, self.resumable, self._arrays)

    def part(self) -> "Draft":
        """A task's own handle on this run. Its files count once they are passed to `include`."""
        return Draft(self.location, self.path, self.resumable, self._arrays)

    def include(self, files: Mapping[str, File]) -> None:
        if twice := files.keys() & self._files.keys():
            raise RuntimeError(f"two tasks wrote {min(twice)}")
        self._files.update(files)

    def write_file(self, name: str, data: bytes | memoryview) -> None:
        with self._lock:
            if name in self._files or name in self._waiting:
                raise RuntimeError(f"{name} was written twice")
            self._waiting[name] = len(data), background("write").submit(self._put, name, data)
            while len(self._waiting) > 1 and (
                len(self._waiting) > 4 * THREADS
                or sum(size for size, _ in self._waiting.values()) > _WAITING_BYTES
                or next(iter(self._waiting.values()))[1].done()
            ):
                self._collect_oldest()

    def write_document(self, document: Document) -> None:
        self.write_file(f"{document.key}/{METADATA}", encode_group(document))

    def create_array(
        self,
        name: str,
        shape: tuple[int, ...],
        chunks: tuple[int, ...] | None,
        dtype: "DTypeLike",
        *,
        compress: bool = False,
    ) -> None:
        """Declare an array for this draft or its parts to fill. Every chunk must be written."""
        import numpy as np

        from hiczarr.store.chunks import array_metadata

        self._arrays[name] = array_metadata(
            tuple(shape), chunks and tuple(chunks), np.dtype(dtype), compress
        )
        self.write_file(f"{name}/{METADATA}", self._arrays[name])

    def write_array(
        self,
        name: str,
        values: "ArrayLike",
        chunks: tuple[int, ...] | None = None,
        *,
        compress: bool = False,
    ) -> None:
        import numpy as np

        values = np.asarray(values)
        self.create_array(name, values.shape, chunks, values.dtype, compress=compress)
        self.write_rows(name, 0, values)

    def write_rows(self, name: str, start: int, values: "NDArray[Any]") -> None:
        """Fill a declared array from row `start` on. The rows must be whole chunks."""
        from hiczarr.store.chunks import Grid

        grid = Grid.declared(self._arrays[name])
        stop = start + len(values) if values.ndim else 0
        if grid.shape:
            (rows, *row), step = grid.shape, grid.chunk[0]
            whole = start % step == 0 and (stop == rows or (stop < rows and stop % step == 0))
            if not whole or list(values.shape[1:]) != row:
                raise RuntimeError(f"{name}: {values.shape} at row {start} is not whole chunks")
        for key, _, among in grid.cover(start, stop):
            self.write_file(f"{name}/{key}", grid.encode(values[among]))

    def write_arrays(
        self, group: str, arrays: "Mapping[str, ArrayLike]", *, compress: bool = False
    ) -> None:
        for name, values in arrays.items():
            self.write_array(f"{group}/{name}", values, compress=compress)

    def flush(self) -> dict[str, File]:
        """Wait until all that was written is stored, and list it."""
        with self._lock:
            while self._waiting:
                self._collect_oldest()
        return dict(self._files)

    def wait(self) -> None:
        """Wait for writes in flight, whether or not they succeed."""
        wait([future for _, future in self._waiting.values()])

    def reader(self) -> RunData:
        """What has been written so far, for a later round of tasks to read."""
        return RunData(self.location, self.path, self.flush())

    def finish(self, recipe: Recipe, summary: Summary) -> Run:
        """Complete the Zarr hierarchy, write the manifest and make everything durable."""
        written = self.flush()
        nodes = [name.split("/")[:-1] for name in written if name.endswith(f"/{METADATA}")]
        for group in {"/".join(node[:depth]) for node in nodes for depth in range(1, len(node))}:
            if f"{group}/{METADATA}" not in written:
                self.write_file(f"{group}/{METADATA}", encode_group())
        files = dict(sorted(self.flush().items()))
        self._check_chunks(files)
        self.location.create(f"{self.path}/{PENDING}", b"")
        contents = Manifest(recipe=recipe, files=files, summary=summary)
        manifest = self._put(METADATA, encode_group(contents))
        self._check_stored(files)  # After the manifest, which holds off another's `discard`.
        self._finished = True
        self.location.sync(f"{self.path}/{name}" for name in [METADATA, *files])
        size = manifest.size + sum(file.size for file in files.values())
        return Run(
            id=recipe.id,
            recipe=recipe,
            path=self.path,
            manifest=manifest,
            size=size,
            summary=summary,
        )

    def discard(self) -> None:
        """Delete the folder, unless another maker of the same run is about to record it."""
        self.wait()
        # Whoever takes the manifest's name first decides whether a shared folder stays or goes.
        manifest = f"{self.path}/{METADATA}"
        if self.resumable and not self._finished and not self.location.create(manifest, b""):
            return
        last = [manifest, f"{self.path}/{PENDING}"]
        self.location.delete([f.key for f in self.location.list(self.path) if f.key not in last])
        for key in last:
            self.location.delete([key])

    def _collect_oldest(self) -> None:
        name = next(iter(self._waiting))
        self._files[name] = self._waiting[name][1].result()
        del self._waiting[name]

    def _put(self, name: str, data: bytes | memoryview) -> File:
        key = f"{self.path}/{name}"
        while not self.location.create(key, data):
            # An earlier attempt, or someone making the same run, got there first.
            found = self.location.get(key)
            if found is None:
                continue
            if found != data and not _is_sound_chunk(found):
                raise StoreError(
                    f"{key} in {self.location} is left from an unfinished job, and differs from "
                    "what belongs there. Once no job is running, remove it with "
                    "`hiczarr gc --grace 0 --yes`, and try again."
                )
            return describe(found)
        return describe(data)

    def _check_stored(self, files: Mapping[str, File]) -> None:
        sizes = {file.key: file.size for file in self.location.list(self.path)}
        for name, file in files.items():
            if sizes.get(f"{self.path}/{name}") != file.size:
                raise StoreError(
                    f"{self.path}/{name} in {self.location} was removed or changed before its run "
                    "was finished, perhaps by `hiczarr gc`. Run the command again."
                )

    def _check_chunks(self, files: Mapping[str, File]) -> None:
        for name, metadata in self._arrays.items():
            from hiczarr.store.chunks import Grid

            grid = Grid.declared(metadata)
            for key, _, _ in grid.cover(0, grid.shape[0] if grid.shape else 0):
                if f"{name}/{key}" not in files:
                    raise RuntimeError(f"{name} lacks its chunk {key}")


def _is_sound_chunk(data: bytes) -> bool:
    """Another processor may round differently, so a chunk that passes its own CRC stands."""
    from hiczarr.store.chunks import is_sound

    return is_sound(data)


@dataclass(frozen=True)
class Block(Generic[T, R]):
    """A task that writes part of a draft, unless a receipt shows that it has been done."""

    draft: Draft
    task: Callable[[Draft, T], R]
    stage: str
    returns: Any

    def __call__(self, numbered: tuple[int, T]) -> tuple[dict[str, File], R, bool]:
        """The block's files, the task's result, and whether both come from an earlier job."""
        number, item = numbered
        part = self.draft.part()
        key = f"{part.path}/{UNFINISHED}/{self.stage}-{number}"
        if part.resumable and (receipt := self._earlier(key)):
            try:
                return (
                    receipt.files,
                    TypeAdapter(self.returns).validate_python(receipt.result),
                    True,
                )
            except ValidationError:  # Left by another release, whose tasks return something else.
                part.location.delete([key, *(f"{part.path}/{name}" for name in receipt.files)])
        try:
            result = self.task(part, item)
            files = part.flush()
        finally:
            part.wait()
        if part.resumable:
            receipt = Receipt(files=files, result=to_jsonable_python(result))
            body = receipt.model_dump_json().encode()
            part.location.create(key, describe(body).digest.encode() + b"\n" + body)
        return files, result, False

    def _earlier(self, key: str) -> Receipt | None:
        location = self.draft.location
        digest, _, body = (location.get(key, MAX_JSON_BYTES) or b"").partition(b"\n")
        if digest != describe(body).digest.encode():
            return None
        try:
            receipt = Receipt.model_validate_json(body)
        except ValidationError:
            return None
        files = {f"{self.draft.path}/{name}": file for name, file in receipt.files.items()}
        if lost := [name for name, file in files.items() if not is_intact(location, name, file)]:
            location.delete([key, *lost])
        return None if lost else receipt


def clear_receipts(draft: Draft) -> None:
    draft.location.delete([file.key for file in draft.location.list(f"{draft.path}/{UNFINISHED}")])
