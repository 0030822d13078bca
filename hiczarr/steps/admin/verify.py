"""`verify`: is the store whole, and what can be done if it is not?"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from hiczarr.dataset.cells import Cells, Changes
from hiczarr.errors import DamageError, NewerError, StoreError
from hiczarr.execution.job import Job, Memory, Scheduler, Where, Workers
from hiczarr.schema.base import Document, declared
from hiczarr.schema.store import SOURCE_STEPS, Citation, Drop, File, Run, Tag, Unknown
from hiczarr.steps.admin import recovery
from hiczarr.store.layout import area_keys
from hiczarr.store.location import METADATA, encode_group, is_group
from hiczarr.store.reader import RunData, check_length
from hiczarr.store.revision import stored_pieces
from hiczarr.store.store import Store, location_of
from hiczarr.store.transfer import copy_files

_FILES_PER_TASK = 64


class Problem(NamedTuple):
    run: str | None
    message: str


class _Newer(Problem):
    """No damage: something that only a newer hiczarr can check."""


@dataclass(frozen=True)
class Verification:
    runs: int
    files: int
    problems: tuple[Problem, ...]
    restored: int = 0
    """Files put back by a repair."""
    dropped: tuple[Run, ...] = ()
    """Damaged results that a repair gave up. The command that made one makes it again."""
    recovered: tuple[Run, ...] = ()
    """Runs that a repair has recorded again."""
    kept: dict[str, str] = field(default_factory=dict)
    """By id, why a repair did not drop a damaged run."""
    newer: tuple[Problem, ...] = ()
    """What a newer hiczarr made. It is no damage, and a repair leaves it alone."""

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

    `restore_from` puts damaged files and records back from another store that has them. `repair`
    takes back finished runs whose records are lost, and drops the damaged results that can be
    made again. Either one implies `deep`.
    """
    other = None if restore_from is None else Store.open(restore_from)
    location = location_of(store)
    restored = recovery.restore_chain(location, other) if other and location.writable else 0
    try:
        opened = Store.open_to_repair(store)
    except DamageError as error:
        return Verification(0, 0, (Problem(None, str(error)),), restored)
    mending = repair or other is not None
    recovered = tuple(recovery.restore_tagged(opened, other)) if other else ()
    with Job.start(opened, dask_scheduler, memory, workers=workers) as job:
        found = _inspect(job, deep or mending)
        if repair and location.writable:
            opened.protect_cells()
        if found.ok or not mending:
            return replace(found, restored=restored, recovered=recovered)
        if other:
            restored += recovery.restore_newest(opened, other, _unrecorded(opened))
        recovered += tuple(recovery.take_back(opened, _unrecorded(opened)))
        restored += _restore_groups(opened)
        if other:
            restored += _restore(opened, _damaged(opened, _inspect(job, deep=True)), other)
        found = replace(_inspect(job, deep=True), restored=restored, recovered=recovered)
        return _drop_damaged(opened, found) if repair else found


def _unrecorded(store: Store) -> list[recovery.Unrecorded]:
    return recovery.unrecorded_runs(store, store.location.list())


def _inspect(job: Job, deep: bool) -> Verification:
    store, location = job.store, job.store.location
    runs = store.runs()  # Before the listing, which then has all their files.
    listing = list(location.list()) if location.listable else []
    problems = [*_record_problems(store, recovery.unrecorded_runs(store, listing))]
    problems += _lineage_problems(store)
    for key in area_keys(runs):
        if location.get(key) != encode_group():
            problems.append(Problem(None, str(location.damaged(key, "is missing or changed"))))

    tasks: list[tuple[RunData, Run, list[str]]] = []
    for run in runs:
        data = store.read(run)
        if run.recipe.is_newer:
            problems.append(_newer(store, run.id, f"Run {run.id} ({run.recipe.title})"))
        if flaws := _caught(run, partial(_check_manifest, data, run)):
            problems += flaws
            continue
        names = list(data.files)
        tasks += [
            (data, run, names[n : n + _FILES_PER_TASK])
            for n in range(0, len(names), _FILES_PER_TASK)
        ]
    if deep:
        bins = store.genome.offsets(store.resolution)[-1]
        results = job.map(partial(_read_block, bins), tasks, label="Verifying")
    else:
        sizes = {file.key: file.size for file in listing} if location.listable else None
        results = list(location.each(partial(_measure_block, sizes), tasks))
    problems += [problem for result in results for problem in result]
    found = dict.fromkeys(problems)
    return Verification(
        len(runs),
        sum(len(names) for _, _, names in tasks),
        tuple(problem for problem in found if not isinstance(problem, _Newer)),
        newer=tuple(problem for problem in found if isinstance(problem, _Newer)),
    )


def _newer(store: Store, run_id: str | None, subject: str) -> Problem:
    return _Newer(run_id, str(store.location.newer(subject)))


def _record_problems(store: Store, unrecorded: list[recovery.Unrecorded]) -> Iterator[Problem]:
    for number in store.unknown:
        yield _newer(store, None, f"Record {number}")
    for lost in unrecorded:
        if lost.newer and store.is_claimed(lost.id):
            continue
        if lost.newer:
            remedy = "A newer hiczarr made it, and its `verify --repair` takes it back."
        elif why := recovery.obstacle(store, lost):
            remedy = (
                f"It cannot be taken back, as {why}. "
                f"`hiczarr gc STORE --drop {lost.id} --yes` gives it up."
            )
        else:
            remedy = "--repair takes it back."
        problem = store.location.damaged(lost.path, "is a finished run with no record in the log")
        yield Problem(None, f"{problem} {remedy}")


def _lineage_problems(store: Store) -> Iterator[Problem]:
    known: set[str] = set()
    for record in store.records:
        needs: tuple[str, ...] = ()
        match record.entry:
            case Tag(run=str(run_id)):
                needs = (run_id,)
            case Unknown(ids=ids):
                known |= ids
            case Run(recovered=True, id=run_id):  # Its ancestors may be lost with the log.
                known.add(run_id)
            case Run() | Citation() as entry:
                needs = entry.recipe.parents
                known.add(entry.id)
                if entry.id != entry.recipe.id and not (entry.redacted or entry.recipe.is_newer):
                    yield Problem(None, f"Run {entry.id} is not named by its recipe.")
        for absent in sorted(set(needs) - known):
            yield Problem(None, f"Record {record.number} names run {absent}, which none made.")


def _check_manifest(data: RunData, run: Run) -> None:
    key = f"{run.path}/{METADATA}"
    if data.manifest().recipe != run.recipe:
        raise data.location.damaged(key, "has another recipe than its log record")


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
            if not is_group(content) and not run.recipe.is_newer:
                data.array(name.removesuffix(f"/{METADATA}"))
        elif name.endswith(".cool") and not run.recipe.is_newer:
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
        if (kind.step, f"{kind.key}/{METADATA}") == (run.step, name) and not run.recipe.is_newer:
            data.document(kind)


def _caught(run: Run, check: Callable[[], None]) -> list[Problem]:
    try:
        check()
    except DamageError as error:
        return [Problem(run.id, str(error))]
    except NewerError as error:
        return [_Newer(run.id, str(error))]
    return []


def _damaged(store: Store, found: Verification) -> list[Run]:
    ids = {problem.run for problem in found.problems}
    return [run for run in store.runs() if run.id in ids]


def _restore_groups(store: Store) -> int:
    location = store.location
    broken = [key for key in area_keys(store.runs()) if location.get(key) != encode_group()]
    for key in broken:
        location.replace(key, encode_group())
    return len(broken)


def _restore(store: Store, runs: list[Run], other: Store) -> int:
    """The other store only lends bytes: what is right is decided by this store's own log."""

    def send(run: Run, files: dict[str, File]) -> int:
        # The same run may be in another folder there.
        folder = (other.find(run.id) or run).path
        pieces = stored_pieces(RunData(other.location, folder, files))
        pieces = {f"{run.path}/{name}": piece for name, piece in pieces.items()}
        return sum(map(bool, copy_files(pieces, store.location, salvage=True)))

    restored = 0
    for run in runs:
        with suppress(DamageError):  # Neither has the run's manifest.
            restored += send(run, {METADATA: run.manifest})
            restored += send(run, store.read(run).files)
    return restored


def _drop_damaged(store: Store, found: Verification) -> Verification:
    damaged = _damaged(store, found)
    kept: dict[str, str] = {}

    def decide() -> Drop | None:
        judge = _Irreplaceable(store, found)
        kept.update({run.id: why for run in damaged if (why := judge.why(run))})
        paths = {run.path for run in damaged if run.id not in kept} - store.retired
        return Drop(paths=tuple(sorted(paths))) if paths else None

    store.record(decide)
    dropped = tuple(run for run in damaged if run.id not in kept)
    gone = {run.id for run in dropped}
    problems = tuple(problem for problem in found.problems if problem.run not in gone)
    runs = found.runs - len(dropped)
    return replace(found, runs=runs, problems=problems, dropped=dropped, kept=kept)


class _Irreplaceable:
    """Which runs a repair must not give up, since no command would make them again."""

    def __init__(self, store: Store, found: Verification) -> None:
        self._store = store
        self._damaged = {problem.run for problem in found.problems}
        self._newer = {problem.run for problem in found.newer}

    def why(self, run: Run) -> str | None:
        if tags := self._store.tags_of(run.id):
            return f"it is tagged {tags[0]}"
        if run.id in self._newer or self._store.is_claimed(run.id):
            return "a newer hiczarr made it or relies on it"
        for model in self._store.runs():
            if run.id in model.recipe.inputs.get("projection", ()) and (why := self.why(model)):
                return f"model {model.id} needs it, and {why}"
        return self._why_not_again(run)

    def _why_not_again(self, run: Run) -> str | None:
        store, recipe = self._store, run.recipe
        if run.step in SOURCE_STEPS:
            return "it holds what was given to the store"
        reference = recipe.parameters.get("reference")
        if recipe.digests or (reference and not store.made(str(reference))):
            return "it was made from files outside the store"
        if recipe.algorithm != recipe.current_algorithm:
            return "its method has changed since"
        for parent in (*recipe.parents, *([str(reference)] if reference else [])):
            if not self._is_available(parent):
                return f"run {parent}, which it was made from, is damaged or absent"
        try:
            changes = Changes(Cells.of(store)).since(run)
        except StoreError:
            return "the cell table cannot be read"
        return f"it is outdated ({changes[0]})" if changes else None

    def _is_available(self, run_id: str) -> bool:
        if self._store.find(run_id) and run_id not in self._damaged:
            return True
        record = self._store.made(run_id)
        entry = record and record.entry
        return isinstance(entry, Run) and not self._why_not_again(entry)
