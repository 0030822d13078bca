"""Writes read pairs in the 4DN format."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from isal import igzip

from hiczarr.genome import Genome


def write_pairs(path: Path, genome: Genome, pairs: np.ndarray) -> None:
    """Write sorted rows of chromosome number, position, chromosome number, position, gzipped."""
    header = [
        "## pairs format v1.0",
        "#sorted: chr1-chr2-pos1",
        "#shape: upper triangle",
        *(f"#chromsize: {c.name} {c.length}" for c in genome.chromosomes),
        "#columns: readID chr1 pos1 chr2 pos2 strand1 strand2\n",
    ]
    names = pa.array([chromosome.name for chromosome in genome.chromosomes])
    unknown = pa.repeat(".", pairs.shape[1])
    columns = [unknown, names.take(pairs[0]), pairs[1], names.take(pairs[2]), pairs[3]]
    text = pa.BufferOutputStream()
    text.write("\n".join(header).encode())
    pyarrow.csv.write_csv(
        pa.table([*columns, unknown, unknown], names=list("1234567")),
        text,
        pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none"),
    )
    path.write_bytes(igzip.compress(text.getvalue().to_pybytes(), mtime=0))
