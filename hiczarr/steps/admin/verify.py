"""`verify`: is the store whole, and what can be done if it is not?"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from pydantic import ValidationError

from hiczarr.errors import DamageError
from hiczarr.execution.job import Job, Memory, Scheduler, Where, Workers
from hiczarr.schema.base import Document, Parameters, declared
from hiczarr.schema.store import SOURCE_STEPS, Drop, Reuse, Run, Tag
from hiczarr.store.location import METADATA, encode_group, is_group
from hiczarr.store.reader import RunData, check_length
from hiczarr.store.store import Store, area_keys
from hiczarr.store.transfer import copy_files, stored_files

_FILES_PER_TASK = 64


class Problem(NamedTuple):
    run: str | None
    message: str


@dataclass(frozen=True)
class Verification:
    runs: int
    files: int
    problems: tuple[Problem, ...]
    restored: int = 0
    """Files put back by a repair."""
    dropped: tuple[Run, ...] = ()
    """Damaged results that a repair gave up. The command that made one makes it again."""

    @property
    def ok(self) -> bool:
        return not self.problems


def verify(
    store: Where,
    *,
    deep: bool = False,
    repair: bool = False,
    restore_from: Where | None = None,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    workers: Workers = None,
) -> Verification:
    """Check the log, lineage, schemas and each file's size; with `deep`, every byte too.

    `restore_from` puts damaged files back from another store that has them. `repair` drops the
    damaged results that can be computed again. Either one implies `deep`.
    """
    try:
        opened = Store.open(store)
    except DamageError as error:
        return Verification(0, 0, (Problem(None, str(error)),))
    mending = repair or restore_from is not None
    with Job.start(opened, dask_scheduler, memory, workers=workers) as job:
        found = _inspect(job, deep or mending)
        if found.ok or not mending:
            return found
        restored = _restore_groups(opened)
        if restore_from is not None:
            restored += _restore(opened, _damaged(opened, found), restore_from)
            found = _inspect(job, deep=True)
        dropped = [r for r in _damaged(opened, found) if repair and r.step not in SOURCE_STEPS]
        if dropped:
            opened.record(lambda: Drop(paths=tuple(run.path for run in dropped)))
        return replace(_inspect(job, deep=True), restored=restored, dropped=tuple(dropped))


def _inspect(job: Job, deep: bool) -> Verification:
    store, location = job.store, job.store.location
    problems = list(_lineage_problems(store))
    for key in area_keys(store.runs()):
        if location.get(key) != encode_group():
            problems.append(Problem(None, str(location.damaged(key, "is missing or changed"))))

    sizes = {f.key: f.size for f in location.list()} if location.listable and not deep else None
    bins = store.genome.offsets(store.resolution)[-1]
    blocks: list[tuple[Run, list[str]]] = []
    for run in store.runs():
        if flaws := _caught(run, partial(_check_manifest, store.read(run), run)):
            problems += flaws
            continue
        names = list(store.read(run).files)
        blocks += [
            (run, names[n : n + _FILES_PER_TASK]) for n in range(0, len(names), _FILES_PER_TASK)
        ]

    tasks = [(store.read(run), run, names) for run, names in blocks]
    if deep:
        results = job.map(partial(_read_block, bins), tasks, label="Verifying")
    else:
        results = list(location.each(partial(_measure_block, sizes), tasks))
    problems += [problem for result in results for problem in result]
    files = sum(len(names) for _, names in blocks)
    return Verification(len(store.runs()), files, tuple(dict.fromkeys(problems)))


def _lineage_problems(store: Store) -> Iterator[Problem]:
    known: set[str] = set()
    for record in store.records:
        entry = record.entry
        if isinstance(entry, Reuse | Drop):
            continue
        needs = filter(None, [entry.run]) if isinstance(entry, Tag) else entry.recipe.parents
        for absent in sorted(set(needs) - known):
            yield Problem(None, f"Record {record.number} names run {absent}, which none made.")
        if not isinstance(entry, Tag):
            known.add(entry.id)
            if entry.id != entry.recipe.id:
                yield Problem(None, f"Run {entry.id} is not named by its recipe.")


def _check_manifest(data: RunData, run: Run) -> None:
    key = f"{run.path}/{METADATA}"
    if data.manifest().recipe != run.recipe:
        raise data.location.damaged(key, "has another recipe than its log record")
    for kind in declared(Parameters):
        with suppress(ValidationError):
            if kind.step == run.step and kind.model_validate(run.recipe.parameters) is not None:
                return
    raise data.location.damaged(key, f"has parameters that break the schema of {run.step}")


def _measure_block(
    sizes: dict[str, int] | None, task: tuple[RunData, Run, list[str]]
) -> list[Problem]:
    data, run, names = task

    def check(name: str) -> None:
        key = data.location.check_key(f"{data.path}/{name}")
        size = data.location.size(key) if sizes is None else sizes.get(key)
        check_length(data.location, key, size, data.files[name])
        if name.endswith(METADATA):
            _check_metadata(data, run, name)

    return [problem for name in names for problem in _caught(run, partial(check, name))]


def _read_block(bins: int, task: tuple[RunData, Run, list[str]]) -> list[Problem]:
    from hiczarr.formats import cool

    data, run, names = task

    def check(name: str) -> None:
        content = data.file(name)
        if name.endswith(METADATA):
            _check_metadata(data, run, name)
            if not is_group(content):
                data.array(name.removesuffix(f"/{METADATA}"))
        elif name.endswith(".cool"):
            try:
                cool.check(content, bins)
            except DamageError as error:
                raise data.location.damaged(
                    f"{data.path}/{name}", f"is unusable: {error}"
                ) from None

    return [problem for name in names for problem in _caught(run, partial(check, name))]


def _check_metadata(data: RunData, run: Run, name: str) -> None:
    data.file(name)
    for kind in declared(Document):
        if (kind.step, f"{kind.key}/{METADATA}") == (run.step, name):
            data.document(kind)


def _caught(run: Run, check: Callable[[], None]) -> list[Problem]:
    try:
        check()
    except DamageError as error:
        return [Problem(run.id, str(error))]
    return []


def _damaged(store: Store, found: Verification) -> list[Run]:
    ids = {problem.run for problem in found.problems}
    return [run for run in store.runs() if run.id in ids]


def _restore_groups(store: Store) -> int:
    location = store.location
    broken = [key for key in area_keys(store.runs()) if location.get(key) != encode_group()]
    location.delete(broken)
    return sum(location.create(key, encode_group()) for key in broken)


def _restore(store: Store, runs: list[Run], other: Where) -> int:
    """The other store only lends bytes: what is right is decided by this store's own log."""
    send = partial(copy_files, Store.open(other).location, store.location, salvage=True)
    restored = 0
    for run in runs:
        with suppress(DamageError):  # Neither has the run's manifest.
            restored += sum(map(bool, send({f"{run.path}/{METADATA}": run.manifest})))
            restored += sum(map(bool, send(stored_files(store.location, [run]))))
    return restored
