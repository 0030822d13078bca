import pandas as pd
import pytest


@pytest.mark.slow
def test_the_demo_recovers_withheld_types_and_can_be_repeated(cli, tmp_path):
    first = cli("demo", tmp_path)
    assert "simulated" in first.out
    assert "Simulated cells" in (tmp_path / "report.html").read_text()
    predictions = pd.read_csv(tmp_path / "predictions.tsv", sep="\t", index_col="cell")
    truth = pd.read_csv(tmp_path / "simulated" / "truth.tsv", sep="\t", index_col="cell")
    assert (predictions["best"] == truth["true_label"]).mean() > 0.9
    log = sorted((tmp_path / "study.zarr" / "log").iterdir())
    assert cli("demo", tmp_path).out == first.out
    assert sorted((tmp_path / "study.zarr" / "log").iterdir()) == log


def test_the_demo_keeps_out_of_a_folder_of_real_work(cli, tmp_path):
    (tmp_path / "predictions.tsv").write_text("real")
    assert "other files" in cli("demo", tmp_path, fails=True).err
    assert [path.name for path in tmp_path.iterdir()] == ["predictions.tsv"]
