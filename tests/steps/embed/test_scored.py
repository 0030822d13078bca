"""Scores of single cells, embedded and classified."""

import numpy as np
import pytest
from sklearn.decomposition import PCA

import hiczarr
from hiczarr.execution.job import Job
from hiczarr.steps.embed import named_embedding
from hiczarr.steps.embed.transform import refit
from tests.steps.embed.test_count_embeddings import projected, same_up_to_sign


def test_compartments_are_embedded_by_pca_of_the_autosomes(study):
    embedding = hiczarr.embed(study, method="compartments", components=4)
    scores = hiczarr.score(study, kind="compartments")
    autosomal = scores.values()[:, scores.features["chrom"] != "chrX"]
    same_up_to_sign(embedding.scores, PCA(4, svd_solver="full").fit_transform(autosomal))
    np.testing.assert_allclose(projected(study, embedding), embedding.scores, atol=1e-3)
    with Job.start(study) as job:
        assert named_embedding(job, "compartments").run.id == embedding.run.id
        assert named_embedding(job, scores.run.id).run.recipe.inputs == embedding.run.recipe.inputs


def test_a_fold_makes_its_own_pooled_track(study):
    embedding = hiczarr.embed(study, method="compartments", components=4)
    with Job.start(study) as job:
        (fold,) = refit(job, embedding, [np.arange(45, 60)])
    fewer = hiczarr.embed(study, method="compartments", components=4, where=np.arange(60) < 45)
    same_up_to_sign(fold[:45], fewer.data.load("corrected"))


def test_a_model_of_scores_predicts(cli, study):
    options = ["--label", "label", "--model", "logistic", "--folds", 2]
    cli("classify", study, *options, "--embedding", "compartments")
    predicted = hiczarr.predict(study, reference=study).predictions
    assert (predicted["best"] == hiczarr.cells(study)["label"]).mean() > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method genes", "hiczarr score"),
        ("--method compartments --resolution 2Mb", "Leave out --resolution"),
        ("--method compartments --max-distance 2Mb", "no --max-distance"),
        ("--method pca --from-score compartments", "Give --method compartments"),
    ],
)
def test_options_that_do_not_fit_the_scores_are_named(cli, study, options, message):
    assert message in cli("embed", study, *options.split(), fails=True).err
