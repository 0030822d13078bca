"""Many cells in one `.scool` file, in cooler's schema version 1."""

import io
from collections.abc import Iterable
from pathlib import Path

import h5py

_SHARED = ("bins/chrom", "bins/start", "bins/end", "chroms")
_OWN = ("pixels", "indexes")


def write_scool(path: Path, cells: Iterable[tuple[str, bytes]]) -> None:
    """Join named `.cool` files of one genome. Their chunks are copied without being inflated."""
    with h5py.File(path, "w", libver=("v110", "v110")) as out:
        groups = out.create_group("cells")
        shared: dict[str, h5py.HLObject] = {}
        for name, image in cells:
            with h5py.File(io.BytesIO(image)) as cool:
                if not shared:
                    _start(out, cool)
                    shared = {key: out[key] for key in _SHARED}
                cell = groups.create_group(scool_name(name))
                for key in _OWN:
                    h5py.h5o.copy(cool.id, key.encode(), cell.id, key.encode())
                for key, table in shared.items():
                    cell[key] = table
                cell.attrs.update(cool.attrs)
        out.attrs["ncells"] = len(groups)


def scool_name(name: str) -> str:
    """A cell's name as an HDF5 group's, in which a slash would start another group."""
    escaped = name.replace("%", "%25").replace("/", "%2F").replace("::", "%3A%3A")
    return "%2E" if escaped == "." else escaped


def _start(out: h5py.File, cool: h5py.File) -> None:
    for key in ("bins", "chroms"):
        cool.copy(key, out)
    kept = ("bin-type", "bin-size", "nchroms", "nbins", "genome-assembly", "generated-by")
    out.attrs.update({key: cool.attrs[key] for key in kept})
    out.attrs.update({"format": "HDF5::SCOOL", "format-version": 1, "metadata": "{}"})
