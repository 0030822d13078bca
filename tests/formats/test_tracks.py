import gzip

import numpy as np
import pybigtools
import pytest

from hiczarr.errors import InputError
from hiczarr.formats.assemblies import assembly
from hiczarr.formats.tracks import is_track, read_track
from hiczarr.genome import Chromosome, Genome

GENOME = Genome("custom", (Chromosome("chr1", 1000), Chromosome("chr2", 450)))
ROWS = [
    ("chr1", 0, 100, 1.5),
    ("chr1", 100, 350, -2.0),
    ("chr1", 800, 900, 0.25),
    ("chr2", 300, 450, 4.0),
]


def per_base(resolution):
    means = []
    for chromosome in GENOME.chromosomes:
        bases = np.ma.masked_all(chromosome.length)
        for name, start, end, value in ROWS:
            if name == chromosome.name:
                bases[start:end] = value
        pieces = (bases[i : i + resolution] for i in range(0, len(bases), resolution))
        means += [piece.mean() if piece.count() else np.nan for piece in pieces]
    return means


def lines(pattern, head=""):
    rows = (pattern.format(c=c, n=c[3:], s=s, e=e, v=v, i=i) for i, (c, s, e, v) in enumerate(ROWS))
    return head + "\n".join(rows) + "\n"


FORMS = {
    "bedgraph": lines("{c}\t{s}\t{e}\t{v}", "track type=bedGraph\n# made by hand\n"),
    "spaces and no prefix": lines("{n}  {s} {e} {v}"),
    "bed": lines("{c}\t{s}\t{e}\tbin{i}\t{v}\t."),
    "bed with numbered rows": lines("{c}\t{s}\t{e}\t{i}\t{v}\t."),
    "cooltools": lines("{c}\t{s}\t{e}\t0.{i}\t{v}\t{i}.5", "chrom\tstart\tend\tweight\tE1\tE2\n")
    + "chr2\t0\t100\t\t\t\n",
    "value first": lines("{v}\t{e}\t{s}\t{c}", "E1\tend\tstart\tchrom\n"),
    "homer": lines("p{i}\t{c}\t{s}\t{e}\t+\t{v}", "#peakID\tchr\tstart\tend\tstrand\tPC1\n"),
    "R": lines('"{i}","{c}",{s},{e},{v}', '"","seqnames","start","end","cpg"\n'),
    "excel": "\ufeff" + lines("{c};{s};{e};{v}\r").replace(".", ",") + ";;;\r\n",
    "other contigs": lines("{c}\t{s}\t{e}\t{v}") + "chrUn_gl000220\t0\t5000\t9\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_means_by_base(tmp_path, form):
    path = tmp_path / "track.gz"
    path.write_bytes(gzip.compress(FORMS[form].encode()))
    assert is_track(path)
    for resolution in (30, 200):
        np.testing.assert_allclose(
            read_track(path, GENOME).binned(resolution), per_base(resolution)
        )


def test_bigwig_is_read_and_its_header_checked(tmp_path):
    path = tmp_path / "track.bw"
    pybigtools.pybigtools.open(str(path), "w").write({"chr1": 1000, "chr2": 450}, iter(ROWS))
    np.testing.assert_allclose(read_track(path, GENOME).binned(200), per_base(200))
    with pytest.raises(InputError, match="another assembly"):
        read_track(path, assembly("hg19"))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="cut short"):
        read_track(path, GENOME)


def test_compartments_by_letter(tmp_path):
    (path := tmp_path / "ab.bed").write_text("chr1\t0\t500\tA1\t0\nchr1\t500\t1000\tB\t0\n")
    np.testing.assert_array_equal(read_track(path, GENOME).binned(500), [1, -1, np.nan])


@pytest.mark.parametrize(("made", "told"), [("hg19", "hg38"), ("hg38", "hg19"), ("mm39", "mm10")])
@pytest.mark.parametrize("extra", [0, 500_000])
def test_a_track_of_another_assembly_is_refused(tmp_path, made, told, extra):
    rows = [
        f"{c.name}\t{start}\t{min(start + 500_000, c.length + extra)}\t{start % 7}\n"
        for c in assembly(made).featured
        for start in range(0, c.length, 500_000)
    ]
    (path := tmp_path / "track.bedgraph").write_text("".join(rows))
    assert np.isfinite(read_track(path, assembly(made)).binned(10**6)).mean() > 0.95
    with pytest.raises(InputError, match=f"version for {told}"):
        read_track(path, assembly(told))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr1\t0\t10\t1\nchr1\t10\t20\t2\nchr1\t20\t30\thigh\n", "line 3: expected a number"),
        ("chr1\t0\t10\t1\nchr1\t30\t20\t2\n", "line 2: expected an end"),
        ("chr1\t0\t10\nchr1\t10\t20\n", "no column of values"),
        ("chr\tstart\tend\tES\tNPC\nchr1\t0\t10\t1\t5\nchr1\t10\t20\t3\t2\n", "ES and NPC"),
        ("scaffold\t0\t10\t1\n", "no chromosome of"),
        ("", "not a track"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (path := tmp_path / "track.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_track(path, GENOME)


@pytest.mark.parametrize(
    "text",
    [
        "chr1\t0\t100\tchr1\t200\t300\t4\nchr1\t100\t200\tchr2\t0\t100\t1\n",
        "chr1\t0\tchr1\t200\t4\n",
        "chr1\t0\t100\t4\nchr1\t0\t200\t1\nchr1\t0\t300\t1\n",
        "0\t0\t5\n0\t1\t2\n",
        "r1\tchr1\t5\tchr1\t90\t+\t-\n",
    ],
)
def test_contacts_are_no_track(tmp_path, text):
    (path := tmp_path / "contacts.txt").write_text(text)
    assert not is_track(path)
