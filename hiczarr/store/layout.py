"""Which folder of a store holds which run."""

import re
from collections.abc import Iterable

from hiczarr.schema.store import RUN_PATH_PATTERN, Run
from hiczarr.store.location import METADATA, Location

_AREAS = {
    "ingest": "cools",
    "table": "tables",
    "impute": "imputed",
    "embed": "embeddings",
    "classify": "models",
    "reference": "models",
    "predict": "predictions",
    "cluster": "clusters",
    "compare": "comparisons",
}
"""The top folder of each step's runs. Any other step's is its name."""
UNFINISHED = "unfinished"
PENDING = f"{UNFINISHED}/record"
"""Exists from just before a run's manifest until its record. It tells a killed job from a loss."""


def area_of(step: str) -> str:
    return _AREAS.get(step, step)


def finished_folders(location: Location, keys: Iterable[str]) -> list[str]:
    """Among listed files, the run folders that have a manifest and are not waiting for a record.

    Read the log after this call: a folder that it then lacks has lost its record.
    """
    folders = [
        folder for key in keys if (folder := run_folder(key)) and key == f"{folder}/{METADATA}"
    ]
    return [
        folder
        for folder in folders
        if location.size(f"{folder}/{PENDING}") is None and location.size(f"{folder}/{METADATA}")
    ]


def folder_id(folder: str) -> str:
    return folder.partition("/")[2][:16]


def run_folder(key: str) -> str | None:
    """The folder of the run, finished or not, that a file lies in."""
    folder = "/".join(key.split("/")[:-1][:2])
    return folder if re.fullmatch(RUN_PATH_PATTERN, folder) else None


def area_keys(runs: Iterable[Run]) -> list[str]:
    """The metadata of the empty groups at the top of a store that holds these runs."""
    areas = {area for run in runs for area in ("log", run.path.partition("/")[0])}
    return [f"{area}/{METADATA}" for area in sorted(areas)]
