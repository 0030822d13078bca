"""Lost log records: finding the runs that lack one, and taking them back."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, takewhile

from hiczarr.errors import DamageError, NewerError
from hiczarr.schema.cells import TableParameters
from hiczarr.schema.ingest import BatchCells
from hiczarr.schema.store import SOURCE_STEPS, Manifest, Reuse, Run, Tag
from hiczarr.store.layout import finished_folders, folder_id
from hiczarr.store.location import MAX_JSON_BYTES, METADATA, Listed, Location, decode_group
from hiczarr.store.log import decode_record, follows, record_key, record_numbers
from hiczarr.store.reader import describe
from hiczarr.store.revision import stored_pieces
from hiczarr.store.store import Store


@dataclass(frozen=True)
class Unrecorded:
    """A finished run that the log does not know."""

    path: str
    finished: float
    run: Run | None
    """The record that it should have. None if its manifest is damaged."""
    newer: bool = False

    @property
    def id(self) -> str:
        return folder_id(self.path)


def unrecorded_runs(store: Store, files: Iterable[Listed]) -> list[Unrecorded]:
    """From a listing of the store, in an order in which they can be recorded."""
    times = {file.key: file.modified for file in files}
    folders = finished_folders(store.location, times)
    store.refresh()
    known = store.retired | {run.path for run in store.runs()}
    found = [_read(store, path, times[f"{path}/{METADATA}"]) for path in set(folders) - known]
    # The loser of a race leaves a second folder of a recorded run.
    return _in_order([lost for lost in found if lost.newer or not store.find(lost.id)])


def _read(store: Store, path: str, finished: float) -> Unrecorded:
    key, run_id = f"{path}/{METADATA}", folder_id(path)
    if any(run_id in entry.ids for entry in store.unknown.values()):
        return Unrecorded(path, finished, None, newer=True)
    try:
        data = store.location.get(key, MAX_JSON_BYTES) or b""
        manifest = decode_group(Manifest, data, store.location, key)
    except (DamageError, NewerError) as error:
        return Unrecorded(path, finished, None, newer=isinstance(error, NewerError))
    run = Run(
        id=run_id,
        recipe=manifest.recipe,
        path=path,
        manifest=describe(data),
        size=len(data) + sum(file.size for file in manifest.files.values()),
        summary=manifest.summary,
        redacted=manifest.redacted,
        recovered=True,
    )
    if run.step == "embed" and not run.summary:  # A manifest of format 1 has none.
        with suppress(DamageError):
            cells, components = store.read(run).grid("scores").shape
            run = run.model_copy(update={"summary": {"cells": cells, "components": components}})
    sound = run.redacted or run.id == run.recipe.id
    return Unrecorded(path, finished, run if sound else None, newer=run.recipe.is_newer)


def _in_order(lost: list[Unrecorded]) -> list[Unrecorded]:
    """Each after what it was made from, batches as results saw them, and otherwise by time."""
    earlier: dict[str, list[str]] = {item.id: [] for item in lost}
    for run in (item.run for item in lost if item.run):
        earlier[run.id] += run.recipe.parents
        for first, second in pairwise(run.recipe.uses.batches if run.recipe.uses else ()):
            earlier.get(second, []).append(first)
    waiting, ordered = sorted(lost, key=lambda item: (item.finished, item.path)), []
    while waiting:
        ids = {item.id for item in waiting}
        ready = next((item for item in waiting if ids.isdisjoint(earlier[item.id])), waiting[0])
        waiting.remove(ready)
        ordered.append(ready)
    return ordered


def obstacle(store: Store, lost: Unrecorded) -> str | None:
    """In words, why a run cannot be taken back."""
    if lost.run is None:
        return "its manifest is damaged"
    if lost.run.step not in SOURCE_STEPS:
        return None
    # The order of these runs matters, and a recovered one goes to the end of the log.
    seen = {getattr(r.entry, "id", None) for r in store.lineage(lost.run.recipe.parents)}
    try:
        subjects = _subjects(store, lost.run)
        for other in store.runs(lost.run.step):
            record = store.made(other.id)
            older = record and record.origin.time.timestamp() < lost.finished
            before = other.recovered or (older if other.step == "ingest" else other.id in seen)
            if not before and subjects & _subjects(store, other):
                return f"it would undo the later run {other.id}"
    except DamageError:
        return "its list of cells is damaged"
    return None


def _subjects(store: Store, run: Run) -> set[str]:
    """The cells that an ingest adds, or the columns that a change to the table touches."""
    if run.step == "ingest":
        return set(store.read(run).document(BatchCells).names)
    if run.step == "table":
        change = run.parameters(TableParameters)
        return {*change.columns, *change.removed}
    return {run.step}


def take_back(store: Store, lost: Iterable[Unrecorded]) -> Iterator[Run]:
    """Record each run that can be, from its manifest."""
    for item in lost:
        if item.run and not (item.newer or store.find(item.id) or obstacle(store, item)):
            yield store.commit(item.run)


def restore_chain(location: Location, other: Store) -> int:
    """Put back the damaged records, or root, that this store's own chain vouches for."""
    files, restored = other.log.files, 0
    newest = max(record_numbers(location), default=0)
    for number in reversed(range(min(newest + 1, len(files)))):
        key = record_key(number)
        data = location.get(key, MAX_JSON_BYTES)
        with suppress(DamageError):
            if number < newest:
                following = location.get(record_key(number + 1), MAX_JSON_BYTES)
                record = decode_record(location, number + 1, following)
                replace = follows(record, files[number]) and not (data and follows(record, data))
            else:
                before = location.get(record_key(number - 1)) if number else None
                fits = before and follows(other.records[number - 1], before)
                replace = bool(fits) and not _is_sealed(location, number, data)
            if replace:
                location.replace(key, files[number])
                location.sync([key])
                restored += 1
    return restored


def _is_sealed(location: Location, number: int, data: bytes | None) -> bool:
    with suppress(DamageError):
        return decode_record(location, number, data) is not None
    return False


def restore_newest(store: Store, other: Store, lost: Iterable[Unrecorded]) -> int:
    """Put back the end of the log, if the other store's goes on to record these runs."""
    held, paths = len(store.records), {item.path for item in lost}
    later = other.records[held:]
    if not later or not follows(later[0], store.log.files[-1]):
        return 0
    wanted = [r.number for r in later if isinstance(r.entry, Run) and r.entry.path in paths]
    if not wanted:
        return 0
    tags = takewhile(lambda r: isinstance(r.entry, Tag | Reuse), other.records[wanted[-1] :])
    numbers = range(held + 1, wanted[-1] + len(list(tags)) + 1)
    if other.root.version > store.root.version:
        store.raise_format()
    created = takewhile(lambda n: store.location.create(record_key(n), other.log.files[n]), numbers)
    keys = [record_key(number) for number in created]
    store.location.sync(keys)
    store.refresh()
    return len(keys)


def restore_tagged(store: Store, other: Store) -> Iterator[Run]:
    """Bring back the tagged results that a repair by hiczarr 0.1 dropped."""
    for run_id in sorted(set(store.tags.values())):
        run = other.find(run_id)
        if run and not run.redacted and not store.find(run_id):
            draft = store.begin(run.recipe)
            for name, piece in stored_pieces(other.read(run)).items():
                draft.write_file(name, piece.read())
            yield store.commit(draft.finish(run.recipe, run.summary))
