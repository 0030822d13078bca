"""Cells' names from files' names."""

import re

_SUFFIXES = re.compile(
    r"(\.(gz|bgz|bz2|xz|txt|tsv|csv|tab|pairs|pairsam|contacts?|3C|con|(all)?validPairs|matrix"
    r"|bedpe|bg2|[ms]?cool|hic|parquet|pq)|_indexed_contacts|_allValidPairs|-reads"
    r"|_\d{4,}(?=\.matrix))+$",
    re.IGNORECASE,
)
_TRIPLES = re.compile(r"(.+)[_.](chr[0-9A-Za-z]+(?:_\w*random)?)|(.+)_(\d{1,2}|[XYM]|MT)")


def stem(file_name: str) -> str:
    """A file's name without the suffixes of formats and compression.

    >>> stem("A10.v2.3C.contact.tsv.gz")
    'A10.v2'
    """
    return _SUFFIXES.sub("", file_name) or file_name


def split_triples_name(file_name: str) -> tuple[str, str] | None:
    """The cell and the chromosome of `<cell>_<chrom>.txt`."""
    match = _TRIPLES.fullmatch(stem(file_name))
    return (match[1] or match[3], match[2] or match[4]) if match else None
