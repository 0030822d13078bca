import pandas as pd
import pytest

import hiczarr
from hiczarr.dataset.cells import Cells
from hiczarr.store.store import Store

NEAR, FAR, TRANS = "chr1 100 chr1 5000", "chr2 100 chr2 9000000", "chr1 100 chr2 100"
CELLS = {
    "good": {NEAR: 3000, FAR: 1000, TRANS: 1000},
    "edge": {NEAR: 500, FAR: 500},
    "shallow": {NEAR: 500, FAR: 499, "chrUn_x 1 chrUn_x 2": 7},
    "gap": {NEAR: 6000},
}


@pytest.fixture
def store(tmp_path):
    (tmp_path / "contacts").mkdir()
    for name, contacts in CELLS.items():
        rows = "".join(f". {row} + -\n" * count for row, count in contacts.items())
        (tmp_path / "contacts" / f"{name}.pairs").write_text(rows.replace(" ", "\t"))
    (tmp_path / "sizes").write_text("".join(f"chr{c}\t20000000\n" for c in "123Y"))
    table = pd.DataFrame({"cell": list(CELLS), "cell_type": ["A", "B", "B", None]})
    path = tmp_path / "study.zarr"
    hiczarr.ingest(path, tmp_path / "contacts", genome=tmp_path / "sizes", cells=table)
    return path


def failures(store):
    cells = Cells.of(Store.open(store))
    return {name: why for name, why in zip(cells.names, cells.failures, strict=True) if why}


def test_measures_and_the_ledger(store):
    result = hiczarr.qc(store)
    table = result.table.set_index("cell").loc[list(CELLS)]
    assert table["contacts"].tolist() == [5000, 1000, 999, 6000]
    assert table["cis_share"].tolist() == [0.8, 1, 1, 1]
    assert table["short_range_share"].tolist() == [0.75, 0.5, 500 / 999, 1]
    assert table["empty_chromosomes"].tolist() == [0, 0, 0, 1]
    assert (result.ledger.read, result.ledger.kept) == (13006, 12999)
    assert list(result.ledger.dropped.values()) == [7]


def test_rules_change_later_and_come_back(cli, store):
    default = {"shallow": "under 1,000 contacts"}
    assert failures(store) == default
    for _ in range(2):
        cli("qc", store, "--preset", "scann")
        shallow = dict.fromkeys(["edge", "shallow"], "under 5,000 contacts")
        assert failures(store) == shallow | {"gap": "an empty chromosome"}
        cli("qc", store, "--min-contacts", 0, "--min-cis-share", 0.9, "--max-contacts", 5500)
        assert failures(store) == {
            "good": "cis share under 0.9",
            "gap": "over 5,500 contacts; an empty chromosome",
        }
        cli("qc", store, "--preset", "default")
        assert failures(store) == default


def test_the_summary_counts_each_rule_by_label(cli, store):
    shown = cli("qc", store, "--preset", "scann", "--dry-run", "--json")
    counts = {g["value"]: (g["passed"], *g["broke"].values()) for g in shown.json["by_label"]}
    assert counts == {"A": (1, 0, 0), "B": (0, 2, 0), None: (0, 0, 1)}
    assert "2 of the 2 'B' cells fail" in shown.err
    assert list(failures(store)) == ["shallow"]
    assert "3 of 4 cells pass" in cli("qc", store).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--min-cis-share", 80), "--min-cis-share 80"),
        (("--max-contacts", 500), "--min-contacts 1000 is above --max-contacts 500"),
        (("--preset", "strict"), "'scann'"),
        (("--min-contacts", 5, "--label", "nothing"), "no column 'nothing'"),
    ],
)
def test_bad_rules_are_refused(cli, store, arguments, message):
    assert message in cli("qc", store, *arguments, fails=True).err
    assert not Store.open(store).runs("qc")


def test_the_ledger_counts_blacklisted_rows_and_barcodes_that_made_no_cell(tmp_path):
    header = "## pairs format v1.0\n#columns: readID chr1 pos1 chr2 pos2 strand1 strand2 barcode\n"
    rows = [f". {NEAR} + - AAC"] * 20 + [f". {FAR} + - AAC"] * 3 + [f". {NEAR} + - GGT"] * 2
    (tmp_path / "library.pairs").write_text(header + "\n".join(rows).replace(" ", "\t") + "\n")
    (tmp_path / "blacklist.bed").write_text("chr2\t8000000\t10000000\n")
    hiczarr.ingest(
        tmp_path / "study.zarr",
        tmp_path / "library.pairs",
        genome="hg19",
        blacklist=tmp_path / "blacklist.bed",
        min_barcode_contacts=10,
    )
    ledger = hiczarr.qc(tmp_path / "study.zarr").ledger
    assert (ledger.read, ledger.kept, sorted(ledger.dropped.values())) == (25, 20, [2, 3])
    assert ledger.dropped["blacklisted"] == 3


def test_cells_are_excluded_with_a_reason_until_included_again(cli, store, tmp_path):
    uses, default = Cells.of(Store.open(store)).uses(), failures(store)
    (tmp_path / "bad.txt").write_text("cell\ngap\n")
    cli("qc", store, "--exclude", "cell_type=B", "--exclude", "contacts>999", "--reason", "doublet")
    cli("qc", store, "--exclude", tmp_path / "bad.txt", "--min-contacts", 10)
    assert failures(store) == {"edge": "excluded: doublet", "gap": "excluded: no reason given"}
    cli("qc", store, "--include", "edge", "--preset", "default")
    assert failures(store) == default | {"gap": "excluded: no reason given"}
    cli("qc", store, "--include", "all")
    assert failures(store) == default and not Cells.of(Store.open(store)).outdated(uses)


def test_a_cell_with_no_cis_contact_fails(store, tmp_path):
    (tmp_path / "trans.pairs").write_text(f". {TRANS} + -\n".replace(" ", "\t") * 2000)
    hiczarr.ingest(store, tmp_path / "trans.pairs")
    assert failures(store)["trans"] == "no cis contact"


def test_there_is_one_median(store):
    result = hiczarr.qc(store)
    assert result.overall.median_contacts == result.measures["contacts"][2] == 3000


def test_a_subset_counts_its_own_rows(store):
    ledger = hiczarr.qc(store, where=["good"]).ledger
    assert (ledger.read, ledger.kept, ledger.dropped) == (5000, 5000, {})


def test_the_first_folder_can_be_ingested_again_after_a_correction(store, tmp_path):
    (tmp_path / "gap.pairs").write_text(f". {FAR} + -\n".replace(" ", "\t") * 1234)
    hiczarr.ingest(store, tmp_path / "gap.pairs", replace=True)
    assert hiczarr.ingest(store, tmp_path / "contacts").run is None
    assert hiczarr.cells(store).contacts["gap"] == 1234
