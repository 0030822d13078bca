import numpy as np
import pandas as pd
import pytest

from hiczarr.dataset.subset import chosen
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.schema.embed import EmbedParameters
from hiczarr.schema.methods import EMBEDDINGS, IMPUTATIONS
from hiczarr.schema.store import Recipe
from hiczarr.steps.cells import cells
from hiczarr.steps.embed import embed, named_embedding
from hiczarr.steps.embed.methods import describe
from hiczarr.steps.embed.transform import refit, transform


def test_embed_writes_scores_and_then_reuses_its_run(cli, study, tmp_path):
    first = cli(
        "embed", study, "--kernel", "linear", "--components", 5, "--out", tmp_path / "s.tsv"
    )
    assert "60 cells in 5 components (kpca, exact solver)" in first.out
    table = pd.read_csv(tmp_path / "s.tsv", sep="\t", index_col="cell")
    assert list(table.index) == list(cells(study)["cell"])
    np.testing.assert_allclose(table, embed(study, kernel="linear", components=5).scores, rtol=1e-5)
    again = cli(
        "embed", study, "--method", "kpca", "--kernel", "linear", "--components", 5, "--json"
    )
    assert "Made" not in again.err
    assert again.json["run"] in first.out


def test_an_imputation_is_named_by_id_tag_or_method(cli, study):
    from hiczarr.steps.impute import impute

    run = impute(study, method="gaussian", max_distance="10Mb").run.id
    cli("tag", study, "near", run)
    results = [cli("embed", study, "--imputation", n, "--json") for n in (run, "near", "gaussian")]
    assert len({result.json["run"] for result in results}) == 1
    assert results[0].json["parameters"]["max_distance"] == 10_000_000
    clash = cli("embed", study, "--imputation", "near", "--max-distance", "5Mb", fails=True)
    assert "--max-distance is 5Mb" in clash.err


def test_a_method_named_with_other_sizes_is_imputed_at_those(study):
    embed(study, imputation="bandnorm", max_distance="10Mb")
    coarse = embed(study, imputation="bandnorm", resolution="2Mb").parameters
    assert (coarse.resolution, coarse.max_distance) == (2_000_000, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method umap", "choose one of"),
        ("--method pca --kernel rbf", "--kernel has no meaning for the method pca"),
        ("--kernel gauss", "'sigmoid'"),
        ("--kernel linear --gamma 2", "--gamma has no meaning for the linear kernel"),
        ("--kernel polynomial --gamma 1e30 --degree 10", "too large"),
        ("--method pca --components 0", "--components 0"),
        ("--method pca --solver exact --landmarks 20", "--landmarks has no meaning"),
        ("--method pca --imputation gausian", "The methods are schicluster"),
        ("--kernel rbf --share 0.5", "--kernel has no meaning for the method pca"),
        ("--method pca --resolution 500Mb", "no chromosome with two"),
        ("--method pca --resolution 1500kb", "do not add up"),
        ("--method imported", "--scores"),
        ("--method pca --scores table.tsv", "leave out the other options"),
    ],
)
def test_bad_options_are_named_and_store_no_embedding(cli, study, options, message):
    assert message in cli("embed", study, *options.split(), fails=True).err
    assert not [path for path in study.glob("embeddings/**/*") if path.is_file()]


@pytest.fixture
def outside(ingested):
    names = cells(ingested)["cell"]
    return pd.DataFrame(np.random.default_rng(0).integers(0, 3, (60, 3)) * 1.0, index=list(names))


def test_an_import_joins_by_name(cli, study, outside, tmp_path):
    given = outside.iloc[:2:-1]
    given.to_csv(tmp_path / "scores.csv")
    imported = cli("embed", study, "--scores", tmp_path / "scores.csv", "--json")
    assert "no row for 3 of the 60 cells" in imported.err
    embedding = embed(study, scores=given)
    assert embedding.run.id == imported.json["run"]
    assert np.isnan(embedding.scores[:3]).all()
    assert np.array_equal(embedding.scores[3:], outside.to_numpy()[3:])
    with Job.start(study) as job:
        np.testing.assert_array_equal(refit(job, embedding, [np.arange(9)])[0], embedding.scores)
        with pytest.raises(InputError, match="new cells"):
            transform(job, embedding, {})


def test_a_name_means_a_run_or_a_methods_newest(study, outside, caplog):
    def named(name, where=None, **options):
        with Job.start(chosen(study, where)) as job:
            return named_embedding(job, name, **options)

    assert named("kpca").parameters.kernel == "sigmoid"
    linear = embed(study, kernel="linear", components=4).run
    imported = embed(study, scores=outside).run
    assert named("kpca").run.id == named(linear.id).run.id == linear.id
    assert named("kpca", resolution="2Mb").parameters.kernel == "sigmoid"
    assert named(None).parameters.method == "multiview"
    assert named("imported", where=np.arange(60) < 20).run.id == imported.id
    assert "no scores" not in caplog.text
    with pytest.raises(InputError, match="another --chromosomes"):
        named(linear.id, chromosomes="autosomes")
    with pytest.raises(InputError, match="method may be multiview"):
        named("kpac")


@pytest.mark.parametrize(
    ("options", "fitted", "words"),
    [
        ({"method": "decay"}, 4096, "by distance."),
        ({"method": "decay"}, 26_110, "a sample of up to 4,096 cells"),
        (
            {"method": "multiview", "landmarks": 40, "chromosomes": "autosomes"},
            40,
            "autosomes, fitted to a sample of up to 40",
        ),
        (
            {"method": "kpca", "solver": "streamed", "landmarks": 2048},
            9000,
            "all cells by the Nyström",
        ),
        ({"method": "pca", "share": 0.2, "solver": "truncated"}, 2000, "Krylov"),
    ],
)
def test_the_methods_text_says_what_was_fitted(options, fitted, words):
    assert words in describe(Recipe.of(EmbedParameters.given(**options)), {"fitted": fitted})


def test_help_lists_every_registered_method_and_its_true_defaults(cli):
    assert all(name in cli("embed", "--help").out for name in EMBEDDINGS.keys() - {"imported"})
    words = " ".join(cli("impute", "--help").out.split())
    assert all(name in words for name in IMPUTATIONS)
    assert "By default, 0.5; 0.9 for schicstackl." in words


@pytest.mark.parametrize("value", ["high", "inf", ""])
def test_an_import_names_what_is_no_number(cli, study, outside, tmp_path, value):
    table = outside.astype(object).add_prefix("pc")
    table.iloc[4, 1] = value
    table.to_csv(tmp_path / "scores.tsv", sep="\t")
    refused = cli("embed", study, "--scores", tmp_path / "scores.tsv", fails=True)
    assert f"line 6: '{value}' in column 'pc1'" in refused.err


def test_an_import_needs_names(study, outside):
    with pytest.raises(InputError, match="by name"):
        embed(study, scores=outside.to_numpy())
    with pytest.raises(InputError, match="matches a cell"):
        embed(study, scores=outside.reset_index(drop=True).add_prefix("pc").rename_axis("cell"))
