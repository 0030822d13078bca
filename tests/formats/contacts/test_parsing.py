"""The compiled parser against a slow one that is plainly right."""

import bz2
import gzip
import lzma
import re
import struct
import zlib
from decimal import Decimal

import numpy as np
import pytest

from hiczarr.errors import InputError
from hiczarr.formats.contacts import rows as field
from hiczarr.formats.contacts.streams import MAX_LINE, blocks
from hiczarr.formats.contacts.text import TextSource

COLUMNS = (".", "chrom1", "pos1", "chrom2", "pos2", "count", "cell")


def parse(path, separators="\t"):
    source = TextSource(path=path, shown="f", format="x", columns=COLUMNS, separators=separators)
    return [
        (
            row[field.LINE],
            *(rows.chromosomes[row[field.CHROM1]], row[field.POS1]),
            *(rows.chromosomes[row[field.CHROM2]], row[field.POS2]),
            *(row[field.COUNT], rows.cells[row[field.CELL]]),
        )
        for rows in source.rows()
        for row in rows.values.T.tolist()
    ]


def slow_number(text, is_count):
    if is_count and text == ".":
        return 1
    grouped = not is_count and re.fullmatch(r"\+?[0-9]{0,3}\.[0-9]{3}", text)
    if grouped or not re.fullmatch(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?", text):
        raise ValueError
    value = Decimal(text)
    if value >= 10**16 or value != int(value):
        raise ValueError
    return int(value)


def slow_parse(data, separator):
    """The rows, and the numbers of the lines that are wrong."""
    rows, wrong = [], []
    for number, line in enumerate(data.decode(errors="surrogateescape").split("\n"), 1):
        if line.strip(f" \t\r{separator}")[:1] in ("", "#"):
            continue
        parts = re.split("[ \t]" if separator == " " else separator, line)
        parts = [part.lstrip(" \t\r").rstrip(" \r") for part in parts]
        try:
            _, c1, p1, c2, p2, count, cell = filter(None, parts) if separator == " " else parts
            p1, p2, count = slow_number(p1, False), slow_number(p2, False), slow_number(count, True)
            rows.append((number, c1, p1, c2, p2, count, cell))
            wrong += [number] * (not c1 or not c2)
        except ValueError:
            wrong.append(number)
    return rows, wrong


@pytest.mark.parametrize("separator", ["\t", " ", ","])
@pytest.mark.slow
def test_mutated_text_is_read_rightly_or_refused_at_a_wrong_line(tmp_path, separator):
    rng, path, read = np.random.default_rng(ord(separator)), tmp_path / "f", 0
    pieces = [bytes([b]) for b in b"\t\n\r ,#.eE+-0019x\0\xff"] + [b"", b"", b"0" * 17, b"e+0"]
    for _ in range(600):
        rows = (
            (
                "r",
                f"chr{rng.integers(30)}",
                n,
                "X",
                n // 7,
                rng.integers(9),
                "ACGT" * rng.integers(1, 8),
            )
            for n in rng.integers(0, 10 ** rng.integers(1, 12, rng.integers(1, 6)))
        )
        data = "".join(separator.join(map(str, row)) + "\n" for row in rows).encode()
        for at in rng.integers(0, len(data), rng.integers(4)):
            data = data[:at] + pieces[rng.integers(len(pieces))] + data[at + rng.integers(2) :]
        path.write_bytes(data)
        expected, wrong = slow_parse(data, separator)
        try:
            found = parse(path, " \t" if separator == " " else separator)
        except InputError as error:
            assert int(re.match(r"f, line (\d+):", str(error))[1]) in wrong, data
        else:
            assert (found, wrong) == (expected, []), data
            read += 1
    assert 150 < read < 550


def test_noise_is_read_or_refused(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "f"
    alphabet = np.frombuffer(b'\t\t\t\t\n\r "#,\x1f111e.', np.uint8)
    for size in rng.integers(0, 300, 600):
        path.write_bytes(b" " + rng.choice(alphabet, size).tobytes())
        try:
            assert all(row[2] >= 0 for row in parse(path))
        except InputError as error:
            assert re.match(r"f, line \d+: ", str(error))


def test_quotes_keep_separators_inside_a_field(tmp_path):
    (tmp_path / "f").write_text('"1", "chr1" ,1e+06,"chr2","2.0",3,"A10,A11"\r\n,,,,,,\n')
    assert parse(tmp_path / "f", ",") == [(1, "chr1", 10**6, "chr2", 2, 3, "A10,A11")]


def test_many_blocks_and_many_words(tmp_path):
    names = [f"{i % 5000:07d}-the-same-long-tail-of-a-name" for i in range(120_000)]
    lines = [f".\tc\t{i}\tc\t1\t1\t{name}\n" for i, name in enumerate(names)]
    (tmp_path / "f").write_text("#\n" + "".join(lines))
    assert parse(tmp_path / "f") == [(i + 2, "c", i, "c", 1, 1, n) for i, n in enumerate(names)]


@pytest.mark.parametrize("start", ["", "#"])
@pytest.mark.parametrize("length", [MAX_LINE + 1, 9 * MAX_LINE])
def test_a_long_line_is_refused(tmp_path, start, length):
    row = ".\tc\t1\tc\t1\t1\tA\n"
    (tmp_path / "f").write_text(row + start + "x" * length + row + row)
    with pytest.raises(InputError, match="line 2: the line is over"):
        parse(tmp_path / "f")


def bgzip(*pieces):
    def member(data):
        body = zlib.compress(data, wbits=-15)
        head = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(body) + 25)
        return head + body + struct.pack("<II", zlib.crc32(data), len(data))

    return b"".join(map(member, pieces))


TEXT = "".join(f"line {i * 7919 % 10007}\n" for i in range(20_000)).encode()


def content(path, size=1000):
    return b"".join(block[64:-64].tobytes() for block in blocks(path, "f", 0, size))


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        bz2.compress,
        lzma.compress,
        lambda d: (
            bgzip(d[:999], d[999:60_000], b"")
            + bgzip(*(d[i : i + 50_000] for i in range(60_000, len(d), 50_000)), b"")
        ),
    ],
)
def test_compressed_files_are_whole_or_refused(tmp_path, pack):
    path, packed = tmp_path / "f", pack(TEXT)
    path.write_bytes(packed)
    assert content(path) == TEXT
    flipped = packed[:500] + bytes([packed[500] ^ 1]) + packed[501:]
    for damaged in (packed[: len(packed) // 2], packed[:-3], flipped):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"f, line [\d,]+: the file is (cut short|damaged)"):
            content(path)


def test_bgzip_cut_between_two_blocks_is_refused(tmp_path):
    (tmp_path / "f").write_bytes(bgzip(b"a\nb\n", b"c\n"))
    with pytest.raises(InputError, match="line 4: the file is cut short"):
        content(tmp_path / "f")
