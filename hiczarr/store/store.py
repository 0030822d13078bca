"""A store: its root, and the runs and tags that its log adds up to."""

import json
import os
import threading
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import count
from typing import Protocol, Self, TypeAlias

from pydantic import ValidationError

from hiczarr.errors import DamageError, InputError, NewerError, StoreError
from hiczarr.genome import Genome, format_size
from hiczarr.schema.store import (
    FORMAT_VERSION,
    MODEL_STEPS,
    SOURCE_STEPS,
    Citation,
    Drop,
    Entry,
    File,
    Origin,
    Recipe,
    Record,
    Restore,
    Reuse,
    Root,
    Run,
    Tag,
    Unknown,
)
from hiczarr.store.addresses import locate, split_reference
from hiczarr.store.draft import Draft
from hiczarr.store.layout import PENDING, area_keys, area_of, finished_folders, folder_id
from hiczarr.store.location import MAX_JSON_BYTES, METADATA, Location, decode_group, encode_group
from hiczarr.store.log import Log, in_format, record_key
from hiczarr.store.reader import RunData, describe, is_intact

_LOG_LOCK = threading.RLock()
"""Threads may commit to one open store."""


class Located(Protocol):
    @property
    def location(self) -> Location: ...


Where: TypeAlias = str | os.PathLike[str] | Located
"""A store's path or URL, or something that has been opened from one."""


def location_of(where: Where) -> Location:
    return locate(where) if isinstance(where, str | os.PathLike) else where.location


class Store:
    """The store as of the last record read."""

    def __init__(self, location: Location, root: bytes) -> None:
        self.location = location
        self.root = _decode_root(location, root)
        self.tags: dict[str, str] = {}
        self.retired: set[str] = set()
        """The folders that have been dropped."""
        self.unknown: dict[int, Unknown] = {}
        """The entries that only a newer hiczarr understands, by the number of their record."""
        self._restored: dict[str, dict[str, File]] = {}
        self._runs: dict[str, Run] = {}
        self._made: dict[str, Record] = {}
        self._applied = 0
        self.log = Log(location, root)
        self.refresh()

    @classmethod
    def open(cls, where: Where) -> Self:
        return cls._at(location_of(where))._with_its_log()

    @classmethod
    def open_to_repair(cls, where: Where) -> Self:
        """As `open`, also if the whole log is lost."""
        return cls._at(location_of(where))

    @classmethod
    def _at(cls, location: Location) -> Self:
        root = location.get(METADATA, MAX_JSON_BYTES)
        if root is not None:
            return cls(location, root)
        if location.size(record_key(1)) is not None:
            raise location.damaged(METADATA, "is missing; if this is a copy, it is unfinished")
        raise StoreError(f"There is no store at {location}. `hiczarr ingest` makes one.")

    @classmethod
    def exists(cls, where: Where) -> bool:
        return location_of(where).size(METADATA) is not None

    @classmethod
    def open_reference(cls, where: Where) -> tuple[Self, str | None]:
        """Open `STORE[@TAG]`, and give back the tag or run id, if there is one."""
        if isinstance(where, str | os.PathLike):
            address, name = split_reference(where)
            return cls.open(address), name
        return cls.open(where), None

    @classmethod
    def create(cls, where: Where, genome: Genome, resolution: int) -> Self:
        """Make a store, or open the one that is there if it has this genome and resolution."""
        location = location_of(where)
        try:
            root = Root(genome=genome, resolution=resolution)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise InputError(f"The genome {genome.name} cannot be used: {problem}.") from None
        if not location.writable:
            raise InputError(f"{location} is read-only for you, so no store can be made there.")
        stray = next((f.key for f in location.list() if not f.key.endswith(".partial")), None)
        if stray is None:
            location.create(METADATA, encode_group(root))
        elif location.size(METADATA) is None:
            raise InputError(f"{location} is no store, yet holds {stray}. Name a new folder.")
        store = cls._at(location)._with_its_log()
        if (store.genome.chromosomes, store.resolution) != (genome.chromosomes, resolution):
            raise InputError(
                f"{location} holds {store.genome.name} at {format_size(store.resolution)}, which "
                f"differs from {genome.name} at {format_size(resolution)}. Use another store."
            )
        return store

    def _with_its_log(self) -> Self:
        if not self.records and self.location.listable:
            finished = finished_folders(self.location, (f.key for f in self.location.list()))
            self.refresh()
            if finished and not self.records:
                raise DamageError(
                    f"{self.location} holds finished runs, but its log is missing. "
                    "`hiczarr verify --repair` takes them back."
                )
        return self

    def require_complete(self) -> None:
        """Refuse to go on without cells or labels whose record is lost, as a copy would."""
        if not self.location.listable:
            return
        keys = (file.key for step in SOURCE_STEPS for file in self.location.list(area_of(step)))
        folders = finished_folders(self.location, keys)
        self.refresh()
        for folder in set(folders) - self.retired:
            if (run_id := folder_id(folder)) not in self._runs and not self.is_claimed(run_id):
                raise DamageError(
                    f"{folder} in {self.location} is a finished run with no record in the log. "
                    "`hiczarr verify --repair` takes it back."
                )

    def remove_if_unused(self) -> None:
        """Take back `create` after a first ingest that failed."""
        if all(file.key == METADATA for file in self.location.list()):
            self.location.delete([METADATA])

    @property
    def genome(self) -> Genome:
        return self.root.genome

    @property
    def resolution(self) -> int:
        return self.root.resolution

    @property
    def records(self) -> list[Record]:
        return self.log.records

    def refresh(self) -> None:
        """Catch up with other writers."""
        with _LOG_LOCK:
            self.log.read()
            self._apply()

    def runs(self, step: str | None = None) -> list[Run]:
        """The runs that exist, in the order in which they were made or last preferred."""
        for number, entry in self.unknown.items():
            if step in SOURCE_STEPS and step == entry.step:  # Cells would be wrong without it.
                raise self.location.newer(f"Record {number} ({step})")
        return [run for run in list(self._runs.values()) if step in (None, run.step)]

    def results(self, step: str) -> list[Run]:
        """The runs of a step that may be taken by default: those of a subset are left out."""
        return [run for run in self.runs(step) if not (run.recipe.uses and run.recipe.uses.subset)]

    def latest(self, step: str) -> Run | None:
        """The result to take when none is named: the newest, preferring one made for itself."""
        return max(reversed(self.results(step)), key=lambda run: not run.auxiliary, default=None)

    def latest_model(self) -> Run | None:
        """As `latest`, among the models of every kind."""
        newest = {run.id for run in map(self.latest, MODEL_STEPS) if run}
        models = [run for run in reversed(self.runs()) if run.id in newest]
        return max(models, key=lambda run: not run.auxiliary, default=None)

    def tags_of(self, run_id: str) -> tuple[str, ...]:
        return tuple(name for name, tagged in self.tags.items() if tagged == run_id)

    def is_claimed(self, run_id: str) -> bool:
        """Whether something that a newer hiczarr made names this run, and so may need it."""
        return any(run_id in entry.ids for entry in self.unknown.values()) or any(
            run_id in run.recipe.parents and run.recipe.is_newer for run in self.runs()
        )

    def find(self, run_id: str) -> Run | None:
        return self._runs.get(run_id)

    def made(self, run_id: str) -> Record | None:
        """The record of a run, also of one that was dropped or is only cited."""
        return self._made.get(run_id)

    def identify(self, name: str) -> str:
        """The id that a tag, an id or the start of one stands for, even if the run is gone."""
        wanted = self.tags.get(name, name)
        found = [run_id for run_id in self._made if len(wanted) >= 4 and run_id.startswith(wanted)]
        if not found and any(wanted == entry.content.get("id") for entry in self.unknown.values()):
            raise self.location.newer(f"Run {wanted}")
        if len(found) != 1:
            tags = f"Its tags are {', '.join(self.tags)}" if self.tags else "It has no tags"
            raise InputError(
                f"{self.location} has {'several runs' if found else 'no run or tag'} named "
                f"{name!r}. {tags}; `hiczarr log` lists its runs."
            )
        return found[0]

    def resolve(self, name: str, step: str | None = None) -> Run:
        """The run that a tag, an id or the start of an id names."""
        run = self.find(self.identify(name))
        if run is None:
            raise InputError(
                f"{name!r} names a run that was dropped from {self.location}, or left out of this "
                f"copy. `hiczarr log STORE {name}` shows how it was made."
            )
        if step not in (None, run.step):
            raise InputError(f"{name!r} is a run of {run.step}; one of {step} is needed.")
        return run

    def inputs(self, run: Run, role: str) -> list[Run]:
        """The runs that played a role in making this one."""
        ids = run.recipe.inputs.get(role, ())
        if absent := [id_ for id_ in ids if id_ not in self._runs]:
            raise StoreError(
                f"Run {run.id} needs its {role}, run {absent[0]}, which {self.location} does not "
                "hold: it was dropped, or left out of this copy."
            )
        return [self._runs[id_] for id_ in ids]

    def lineage(self, ids: Iterable[str]) -> list[Record]:
        """The records of these runs and of all that they were made from, ancestors first."""
        found: dict[str, Record] = {}
        waiting = list(ids)
        while waiting:
            run_id = waiting.pop()
            record = self._made.get(run_id)
            if record and run_id not in found and isinstance(record.entry, Run | Citation):
                found[run_id] = record
                waiting += record.entry.recipe.parents
        # In the order of their first making: a run that was made again follows its descendants.
        return [record for run_id, record in self._made.items() if run_id in found]

    def read(self, run: Run) -> RunData:
        restored = tuple(self._restored.get(run.path, {}).items())
        return RunData(self.location, run.path, run.manifest, restored)

    def damaged_files(self, run: Run, names: Iterable[str] | None = None) -> list[str]:
        """Read these files of a run, or all of them, and list the missing and changed ones."""
        files = self.read(run).files

        def check(name: str) -> bool:
            return is_intact(self.location, f"{run.path}/{name}", files[name])

        names = list(files if names is None else names)
        checks = zip(names, self.location.each(check, names), strict=True)
        return [name for name, intact in checks if not intact]

    def restore_files(self, run: Run, files: Mapping[str, bytes]) -> None:
        """Put damaged files back. The caller vouches that the content is what it was.

        Another build of a library may write it in other bytes. The log then gets their checksums.
        """
        expected = self.read(run).files
        for name, data in files.items():
            self.location.replace(f"{run.path}/{name}", data)
        self.location.sync(f"{run.path}/{name}" for name in files)
        written = {name: describe(data) for name, data in files.items()}
        if changed := {name: file for name, file in written.items() if file != expected[name]}:
            self.record(lambda: Restore(run=run.id, files=changed))

    def begin(self, recipe: Recipe, *, resumable: bool = False) -> Draft:
        """Start a run. All who make a resumable one share a folder; others each get their own."""
        if not self.location.writable:
            raise self.location.read_only()
        base = f"{area_of(recipe.step)}/{recipe.id}"
        if not resumable:
            return Draft(self.location, f"{base}-{uuid.uuid4().hex[:8]}")
        paths = (f"{base}-{attempt}" if attempt > 1 else base for attempt in count(1))
        return Draft(self.location, next(p for p in paths if p not in self.retired), True)

    def commit(self, run: Run, check: Callable[["Store"], None] | None = None) -> Run:
        """Record a finished run. If someone else has made it meanwhile, theirs is returned."""

        def decide() -> Run | None:
            if run.id in self._runs:
                return None
            if run.path in self.retired:
                raise StoreError(
                    f"`hiczarr gc` removed {run.path} from {self.location} while it was being "
                    "written. Run the command again."
                )
            if check:
                check(self)
            return run

        self._add_groups(run)
        self.record(decide)
        if self._runs[run.id].path == run.path:
            self.location.delete([f"{run.path}/{PENDING}"])
        return self._runs[run.id]

    def prefer(self, run: Run) -> None:
        """Make a stored run the one that is taken when none is named, if the store can be told."""

        def decide() -> Reuse | None:
            newest = self.latest(run.step)
            resolved = newest and newest.id == run.id and not newest.auxiliary
            return Reuse(run=run.id) if self.find(run.id) and not resolved else None

        if decide() and self.location.writable:
            self.record(decide)

    def record(self, decide: Callable[[], Entry | None], origin: Origin | None = None) -> None:
        """Append what `decide` returns, asking it again whenever another writer gets in first."""
        with _LOG_LOCK:
            self.refresh()
            done = False
            while not done and (entry := decide()):
                if not isinstance(entry, Tag | Reuse | Drop):
                    self.raise_format()
                done = self.log.append(entry, origin)
                self._apply()

    def raise_format(self) -> None:
        """Shut out older releases, whose repair would take what follows for damage."""
        if self.root.version < FORMAT_VERSION:
            root = self.log.files[0] = in_format(self.log.files[0], FORMAT_VERSION)
            self.location.replace(METADATA, root)
            self.location.sync([METADATA])
            self.root = _decode_root(self.location, root)
            self.protect_cells()

    def protect_cells(self) -> None:
        """Make the `.cool` files read-only, which format 1 did not."""
        files = self.location.list(area_of("ingest"))
        self.location.protect(file.key for file in files if file.key.endswith(".cool"))

    def _add_groups(self, run: Run) -> None:
        """Make the root and the run's top folder Zarr groups, if they are not yet."""
        files = dict.fromkeys(area_keys([run]), encode_group()) | {METADATA: self.log.files[0]}
        for key, data in files.items():
            if self.location.size(key) is None:
                self.location.create(key, data)
        self.location.sync(files)

    def _apply(self) -> None:
        for record in self.records[self._applied :]:
            match record.entry:
                case Run() as run:
                    self._runs[run.id], self._made[run.id] = run, record
                case Citation(id=run_id):
                    self._made.setdefault(run_id, record)
                case Tag(name=name, run=None):
                    self.tags.pop(name, None)
                case Tag(name=name, run=str(run_id)):
                    self.tags[name] = run_id
                case Reuse(run=run_id):
                    if (again := self.find(run_id)) and again.step not in SOURCE_STEPS:
                        del self._runs[run_id]
                        self._runs[run_id] = again.model_copy(update={"auxiliary": False})
                case Restore(run=run_id, files=files) if run_id in self._runs:
                    self._restored.setdefault(self._runs[run_id].path, {}).update(files)
                case Unknown() as entry:
                    self.unknown[record.number] = entry
                case Drop(paths=paths):
                    self.retired.update(paths)
                    self._runs = {i: r for i, r in self._runs.items() if r.path not in self.retired}
        self._applied = len(self.records)


def _decode_root(location: Location, data: bytes) -> Root:
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        attributes = json.loads(data)["attributes"]
        if attributes.get("format") != "hiczarr":
            raise StoreError(f"The {METADATA} in {location} is not that of a hiczarr store.")
        if attributes["version"] > FORMAT_VERSION:
            raise NewerError(
                f"The {METADATA} in {location} declares store format {attributes['version']}, "
                f"which needs hiczarr {attributes.get('needs', 'of a later release')} or newer. "
                f"This one reads formats up to {FORMAT_VERSION}."
            )
    return decode_group(Root, data, location, METADATA)
