"""Genes from GTF, GFF3 and BED files, and lists of marker genes."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from hiczarr.errors import InputError
from hiczarr.formats.contacts.streams import opened
from hiczarr.formats.tables import read_rows
from hiczarr.formats.tracks import MAX_BYTES, match_intervals, read_intervals
from hiczarr.genome import Genome
from hiczarr.text import listed

_GFF_COLUMNS = ["chrom", "source", "type", "start", "end", "score", "strand", "phase", "attributes"]
_GFF_LINE = re.compile(rb"^[^#\t][^\t]*\t[^\t]*\t[^\t]+\t\d+\t\d+\t[^\t]*\t[-+.?]\t", re.M)
_NAME_KEYS = ("gene_name", "Name", "gene", "gene_symbol", "gene_id", "ID")
_NAME_HEADING = (
    r"(.*[ _.])?(gene)?symbols?|gene[ _.]?names?",
    r"(marker[ _.]?)?genes?|markers?|name2?",
)
_TYPE_HEADING = r"cell[ _.]?(type|name)s?", r"types?|class|group|cluster|label"


def read_genes(path: Path, genome: Genome) -> pd.DataFrame:
    """`chrom`, `chrom_index`, `start`, `end` and `name`, in the genome's order and from 0.

    Overlapping rows of one name, such as a gene's transcripts, become one.
    """
    shown = str(path)
    with opened(path, shown) as file:
        content = file.read(2**20)
        if not (is_gff := _GFF_LINE.search(content)):
            content += file.read(MAX_BYTES)
    if len(content) > MAX_BYTES:
        raise InputError(f"{shown} is over 1 GiB, which is too large for a list of genes.")
    rows = _read_gff(path) if is_gff else _read_bed(content, shown)
    rows = match_intervals(rows[rows["end"] > rows["start"]], genome, shown)
    rows = rows.sort_values(["name", "chrom_index", "start"])
    reached = rows.groupby(["name", "chrom_index"])["end"].cummax()
    reached = reached.groupby([rows["name"], rows["chrom_index"]]).shift(fill_value=-1)
    genes = rows.groupby((rows["start"] >= reached).cumsum()).agg(
        {"chrom": "first", "chrom_index": "first", "start": "min", "end": "max", "name": "first"}
    )
    return genes.sort_values(["chrom_index", "start", "end", "name"], ignore_index=True)


def _read_bed(content: bytes, shown: str) -> pd.DataFrame:
    table = read_intervals(content, shown, values=False)
    others = table.drop(columns=["chrom", "start", "end"])
    headed = _headed(others.columns.to_series(), _NAME_HEADING)
    # Unheaded, the names are the first column of words: not a score, and not a strand.
    worded = [c for c in others if others[c].astype(str).str.contains("[A-Za-z]").mean() > 0.5]
    if not headed + worded:
        raise InputError(
            f"{shown} names no genes. Give a GTF or GFF3 file, or a BED file whose fourth column "
            "has each gene's name."
        )
    names = others[(headed + worded)[0]].dropna().astype(str).str.strip()
    return table[["chrom", "start", "end"]].join(names.rename("name"), how="inner")


def _read_gff(path: Path) -> pd.DataFrame:
    """The rows of genes. Where a file has none, as UCSC's do not, the span of each gene's exons."""
    genes, parts = [], []
    for rows in _gff_blocks(path):
        if len(found := rows[rows["type"].str.fullmatch(r"\w*gene")]):
            genes.append(_named(found, _NAME_KEYS))
        elif not genes:
            parts.append(_named(rows, _NAME_KEYS[:-1]).assign(id=_attribute(rows, "gene_id")))
    table = pd.concat(genes or parts).dropna(subset="name")
    if table.empty:
        raise InputError(f"{path} names no genes: no row has a gene_name, gene_id or Name.")
    if genes:
        return table
    spans = table.groupby(["chrom", "name", "id"], as_index=False, dropna=False)
    return spans.agg({"start": "min", "end": "max"}).drop(columns="id")


def _gff_blocks(path: Path) -> Iterator[pd.DataFrame]:
    import pyarrow as pa
    from pyarrow import csv

    def skip_remarks(row: csv.InvalidRow) -> str:
        """Comments, and the sequences that may end a GFF3 file."""
        remark = row.actual_columns == 1 or row.text.lstrip().startswith("#")
        return "skip" if remark or not row.text.strip() else "error"

    text, number = pa.string(), pa.int64()
    types = {"chrom": text, "type": text, "start": number, "end": number, "attributes": text}
    with opened(path, str(path)) as file:
        try:
            for block in csv.open_csv(
                file,
                csv.ReadOptions(column_names=_GFF_COLUMNS, block_size=2**23, use_threads=False),
                csv.ParseOptions(
                    delimiter="\t", quote_char=False, invalid_row_handler=skip_remarks
                ),
                csv.ConvertOptions(column_types=types, include_columns=list(types)),
            ):
                yield block.to_pandas(types_mapper={text: pd.StringDtype("pyarrow")}.get)
        except pa.ArrowInvalid as error:
            raise InputError(f"{path} is not sound GTF or GFF3: {str(error)[:300]}") from None


def _named(rows: pd.DataFrame, keys: tuple[str, ...]) -> pd.DataFrame:
    names = pd.Series(None, rows.index, object)
    for key in keys:
        names = names.where(names.notna(), _attribute(rows[names.isna()], key))
    return pd.DataFrame(
        {"chrom": rows["chrom"], "start": rows["start"] - 1, "end": rows["end"], "name": names}
    )


def _attribute(rows: pd.DataFrame, key: str) -> pd.Series:
    """GTF writes `key "value";` and GFF3 writes `key=value;` with percent-encoding."""
    values = rows["attributes"].str.extract(rf'(?:^"?|;)\s*{key}[ =]"*([^";]+)', expand=False)
    return values.dropna().astype(object).map(unquote).reindex(rows.index)


def read_gene_lists(path: Path, known: Iterable[str]) -> dict[str, list[str]]:
    """Marker genes by type, spelled as among the `known` genes. Other words are left out.

    A table has a type and its genes on each row, as a GMT file does, or a type atop each column.
    """
    spellings = {name.casefold(): name for name in known}

    def genes_in(field: str) -> list[str]:
        words = re.findall(r"[^\s,;|]+", field.casefold())
        return [spellings[word] for word in words if word in spellings]

    table = pd.DataFrame([row.fields for row in read_rows(path)]).fillna("")
    if ".gmt" in path.suffixes:
        table = table.drop(columns=1, errors="ignore")  # A description.
    table = table.loc[:, table.ne("").any()]
    table = _by_type(table, table.map(lambda field: bool(genes_in(field))))
    lists: dict[str, list[str]] = {}
    first_spellings: dict[str, str] = {}
    for written, *fields in table.itertuples(index=False):
        plain = unicodedata.normalize("NFKC", written).casefold().rstrip(".")
        name = first_spellings.setdefault(plain, written)
        lists.setdefault(name, []).extend(genes_in(" ".join(fields)))
    lists = {name: list(dict.fromkeys(genes)) for name, genes in lists.items() if name and genes}
    if not lists:
        raise InputError(
            f"{path} lists no gene of the annotation, whose names are like "
            f"{listed(list(spellings.values())[:3])}. Give a table with the headings `type` and "
            "`gene`."
        )
    return lists


def _by_type(table: pd.DataFrame, is_gene: pd.DataFrame) -> pd.DataFrame:
    """The table arranged so that each row has a type first, and then only its genes."""
    if not is_gene.any(axis=None):
        return pd.DataFrame()
    # Titles and headings stand above the first gene.
    above, body = table[: is_gene.any(axis=1).argmax()], table[is_gene.any(axis=1).argmax() :]
    for _, row in above.iterrows():
        types, genes = _headed(row, _TYPE_HEADING), _headed(row, _NAME_HEADING)
        if types and (genes := [column for column in genes if column != types[0]]):
            return body[[types[0], genes[0]]]
    filled = body.ne("").sum()
    words = filled.index[is_gene.sum() < filled / 4]
    worded = [c for c in words if body[c].str.contains("[A-Za-z]").all()]
    if worded:
        return body[[worded[0], *table.columns.difference(words)]]
    return pd.concat([above[-1:], body]).T if len(above) else pd.DataFrame()


def _headed(headings: pd.Series, forms: tuple[str, ...]) -> list[Hashable]:
    """The columns whose heading has one of these forms, the likeliest first."""
    return [c for form in forms for c, h in headings.items() if re.fullmatch(form, str(h), re.I)]
