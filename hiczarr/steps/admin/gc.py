"""`gc`: free the space of unfinished and dropped runs."""

import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from hiczarr.errors import InputError, ResourceError
from hiczarr.schema.store import SOURCE_STEPS, Drop, Run
from hiczarr.store.draft import FOLDER
from hiczarr.store.location import Listed
from hiczarr.store.store import Store, Where, run_folder

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

Kind = Literal["unfinished", "dropped", "leftover"]


@dataclass(frozen=True)
class Garbage:
    path: str
    kind: Kind
    files: int
    size: int
    spared: bool
    """It was written to within the grace period, so a job may still be at work on it."""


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
    written to within `grace` are spared.
    """
    oldest_kept = time.time() - _seconds(grace)
    opened = Store.open(store)
    if yes and not opened.location.writable:
        raise opened.location.read_only()
    dropping = [opened.resolve(name) for name in ([drop] if isinstance(drop, str) else drop)]
    _check_droppable(opened, dropping)

    found = _find(opened, dropping)
    garbage = [
        Garbage(
            path,
            kind,
            len(files),
            sum(file.size for file in files),
            kind != "dropped" and max(file.modified for file in files) > oldest_kept,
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


def _find(store: Store, dropping: list[Run]) -> dict[tuple[str, Kind], list[Listed]]:
    """Only what hiczarr wrote is garbage. Other files in the store are never touched."""
    files = list(store.location.list())
    store.refresh()  # After the listing, so that a run which finished during it counts as such.
    dropped = store.retired | {run.path for run in dropping}
    live = {run.path for run in store.runs()}
    found: dict[tuple[str, Kind], list[Listed]] = defaultdict(list)
    for file in files:
        folder = run_folder(file.key)
        if folder in dropped:
            found[folder, "dropped"].append(file)
        elif folder and folder not in live:
            found[folder, "unfinished"].append(file)
        elif re.search(rf"\.[0-9a-f]{{32}}\.partial$|/{FOLDER}/\d+-\d+-\d+$", file.key):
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
        unfinished = {item.path for item in doomed if item.kind == "unfinished"} - live
        paths = (unfinished | {run.path for run in dropping}) - store.retired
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
        if tags := [name for name, tagged in store.tags.items() if tagged == run.id]:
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
