"""Many cells in one `.scool` file, in cooler's schema version 1.

h5py's high-level calls would take most of the time, so each cell goes through the low-level ones.
"""

import io
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
from h5py import h5a, h5d, h5f, h5g, h5o, h5p, h5t

from hiczarr.errors import DamageError
from hiczarr.formats.cool import encode
from hiczarr.formats.cool_image import own_object
from hiczarr.formats.hdf5 import new_hdf5
from hiczarr.formats.pixels import Pixels
from hiczarr.genome import Genome

_SHARED = (b"bins/chrom", b"bins/start", b"bins/end", b"chroms")
_COLUMNS = (b"pixels/bin1_id", b"pixels/bin2_id", b"pixels/count", b"indexes/bin1_offset")
_ROOT = ("bin-type", "bin-size", "nchroms", "nbins", "genome-assembly", "generated-by", "metadata")


def write_scool(
    path: Path, genome: Genome, resolution: int, cells: Iterable[tuple[str, int, bytes]]
) -> None:
    """Join cells, each a name, a number of contacts and a file from `cool.encode`.

    Their chunks are copied without being inflated.
    """
    empty = encode(Pixels(*np.empty((3, 0), np.int32)), genome, resolution)
    with new_hdf5(path, libver=("v110", "v110")) as (out, check):
        groups, blank = out.create_group("cells"), out.create_group("blank")
        with h5py.File(io.BytesIO(empty)) as cool:
            for key in ("bins", "chroms"):
                cool.copy(key, out)
            cool.copy("indexes/chrom_offset", out, "offsets")
            out.attrs.update({key: cool.attrs[key] for key in _ROOT})
            blank.attrs.update(cool.attrs)
        for key in ("bins", "pixels", "indexes"):
            blank.create_group(key)
        for name, contacts, image in cells:
            key = scool_name(name)
            h5o.copy(out.id, b"blank", groups.id, key.encode(), lcpl=_utf8())
            cell = h5g.open(groups.id, key.encode())
            for table in _SHARED:
                cell.links.create_hard(table, out.id, table)
            cell.links.create_hard(b"indexes/chrom_offset", out.id, b"offsets")
            pixels = _copy_pixels(name, image, cell)
            for attribute, value in ((b"nnz", pixels), (b"sum", contacts)):
                h5a.open(cell, attribute).write(np.array(value, np.int64))
            check()
        del out["blank"], out["offsets"]
        out.attrs.update({"format": "HDF5::SCOOL", "format-version": 1, "ncells": len(groups)})


def scool_name(name: str) -> str:
    """A cell's name as an HDF5 group's, in which a slash would start another group."""
    escaped = name.replace("%", "%25").replace("/", "%2F").replace("::", "%3A%3A")
    return "%2E" if escaped == "." else escaped


def _copy_pixels(name: str, image: bytes, cell: h5g.GroupID) -> int:
    """Copy the columns that a file holds, and not what it only points to. Gives their length."""
    bare = h5p.create(h5p.OBJECT_COPY)
    bare.set_copy_object(h5o.COPY_WITHOUT_ATTR_FLAG)
    try:
        with closing(h5f.open_file_image(image)) as cool:
            columns = [own_object(cool, key) for key in _COLUMNS]
            for key, column in zip(_COLUMNS, columns, strict=True):
                if (
                    not isinstance(column, h5d.DatasetID)
                    or column.get_type().get_class() != h5t.INTEGER
                ):
                    raise ValueError(f"its {key.decode()} is not a column of integers")
                h5o.copy(column, b".", cell, key, bare)
            (length,) = columns[0].shape
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise DamageError(f"The .cool file of {name!r} cannot be copied: {error}.") from None
    return int(length)


def _utf8() -> h5p.PropLCID:
    creation = h5p.create(h5p.LINK_CREATE)
    creation.set_char_encoding(h5t.CSET_UTF8)
    return creation
