"""`gc`: free the space of unfinished and dropped runs."""

import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from hiczarr.errors import InputError, ResourceError
from hiczarr.schema.base import Parameters, declared
from hiczarr.schema.store import SOURCE_STEPS, Drop, Run
from hiczarr.steps.admin.recovery import Unrecorded, obstacle, unrecorded_runs
from hiczarr.store.layout import UNFINISHED, area_of, folder_id, run_folder
from hiczarr.store.location import Listed
from hiczarr.store.store import Store, Where

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

Kind = Literal["unfinished", "dropped", "leftover", "unrecorded", "newer"]


@dataclass(frozen=True)
class Garbage:
    path: str
    kind: Kind
    files: int
    size: int
    spared: bool
    """A job may still be at work on it. `unrecorded` and `newer` folders are always spared."""


@dataclass(frozen=True)
class Collection:
    garbage: list[Garbage]
    removed: bool

    @property
    def size(self) -> int:
        """The bytes that were freed, or would be."""
        return sum(item.size for item in self.garbage if not item.spared)


def gc(
    store: Where, *, drop: Sequence[str] = (), grace: str = "24h", yes: bool = False
) -> Collection:
    """List what unfinished and dropped runs take up, and with `yes` remove it.

    `drop` names finished results to give up; what was made from them stays. Unfinished runs
    written to within `grace` are spared. So are finished runs whose records are lost, and all that
    a newer hiczarr made.
    """
    oldest_kept = time.time() - _seconds(grace)
    opened = Store.open(store)
    if yes and not opened.location.writable:
        raise opened.location.read_only()
    listing = list(opened.location.list())
    # This reads the log again, so that a run which finished during the listing counts as such.
    unrecorded = unrecorded_runs(opened, listing)
    names = [drop] if isinstance(drop, str) else drop
    given_up = {lost.path for lost in unrecorded if lost.id in names and not lost.newer}
    for lost in unrecorded:
        if lost.path in given_up and not obstacle(opened, lost):
            raise InputError(f"Run {lost.id} has lost its record. Run `hiczarr verify --repair`.")
    ids = {lost.id for lost in unrecorded if lost.path in given_up}
    dropping = [opened.resolve(name) for name in names if name not in ids]
    _check_droppable(opened, dropping)

    found = _find(opened, listing, given_up | {run.path for run in dropping}, unrecorded)
    garbage = [
        Garbage(
            path,
            kind,
            len(files),
            sum(file.size for file in files),
            kind in ("unrecorded", "newer")
            or (kind != "dropped" and max(file.modified for file in files) > oldest_kept),
        )
        for (path, kind), files in sorted(found.items())
    ]
    if yes:
        doomed = [item for item in garbage if not item.spared]
        _retire(opened, doomed, dropping, found)
        live = {run.path for run in opened.runs()}
        for item in doomed:
            if item.kind == "leftover" or item.path not in live:
                opened.location.delete([file.key for file in found[item.path, item.kind]])
    return Collection(garbage, yes)


def _find(
    store: Store, listing: list[Listed], dropping: set[str], unrecorded: list[Unrecorded]
) -> dict[tuple[str, Kind], list[Listed]]:
    """Only what hiczarr wrote is garbage. Other files in the store are never touched."""
    live = {run.path for run in store.runs()}
    lost = {item.path: item for item in unrecorded}
    areas = {area_of(kind.step) for kind in declared(Parameters)}

    @cache
    def kind_of(folder: str) -> Kind | None:
        if folder in live and folder not in dropping:
            return None
        if any(folder_id(folder) in entry.ids for entry in store.unknown.values()):
            return "newer"
        if folder in dropping or folder in store.retired:
            return "dropped"
        if folder in lost:
            return "newer" if lost[folder].newer else "unrecorded"
        return "unfinished" if folder.partition("/")[0] in areas else "newer"

    found: dict[tuple[str, Kind], list[Listed]] = defaultdict(list)
    for file in listing:
        folder = run_folder(file.key)
        if folder and (kind := kind_of(folder)):
            found[folder, kind].append(file)
        elif re.search(
            rf"\.[0-9a-f]{{32}}\.partial$|/{UNFINISHED}/(\d+-\d+-\d+|record)$", file.key
        ):
            found[folder or ".", "leftover"].append(file)
    return found


def _retire(
    store: Store,
    doomed: list[Garbage],
    dropping: list[Run],
    found: dict[tuple[str, Kind], list[Listed]],
) -> None:
    """Record the drop before deleting, so that a job still at work cannot commit half a run."""

    def decide() -> Drop | None:
        _check_droppable(store, dropping)
        live = {run.path for run in store.runs()}
        unused = {item.path for item in doomed if item.kind != "leftover"} - live
        paths = (unused | {run.path for run in dropping}) - store.retired
        return Drop(paths=tuple(sorted(paths))) if paths else None

    try:
        store.record(decide)
    except ResourceError:
        # The disk has no room even for the record: make some, from what is going anyway.
        kept = {run.path for run in store.runs() if run not in dropping}
        files = [f for item in doomed if item.path not in kept for f in found[item.path, item.kind]]
        store.location.delete([f.key for f in sorted(files, key=lambda file: file.size)[-1:]])
        store.record(decide)


def _check_droppable(store: Store, runs: list[Run]) -> None:
    for run in runs:
        if run.step in SOURCE_STEPS:
            raise InputError(
                f"Run {run.id} ({run.step}) holds what was given to the store, and cannot be "
                "computed again. Only results can be dropped."
            )
        if run.recipe.is_newer or store.is_claimed(run.id):
            raise InputError(
                f"A newer hiczarr made run {run.id} or relies on it. Upgrade, and drop it then."
            )
        if tags := store.tags_of(run.id):
            raise InputError(
                f"Run {run.id} is tagged {tags[0]}. Remove that with `hiczarr tag --delete` first."
            )
        for other in store.runs():
            if run.id in other.recipe.inputs.get("projection", ()) and other not in runs:
                raise InputError(f"Model {other.id} needs run {run.id}. Drop both, or neither.")


def _seconds(grace: str) -> float:
    match = re.fullmatch(r"0|(\d+(?:\.\d+)?) ?([smhd])", str(grace).strip().lower())
    if not match:
        raise InputError(f"--grace {grace!r} is no length of time; write it as 30m, 24h or 7d.")
    return float(match[1]) * _SECONDS[match[2]] if match[1] else 0
