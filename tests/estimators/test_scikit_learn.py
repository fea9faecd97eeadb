import pickle

import numpy as np
import pandas as pd
import pytest
from estimators.planted import fingerprint, planted
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import tensoratoms as ta


@estimator_checks.parametrize_with_checks([ta.OnlineTucker(), ta.OnlineCP()])
def test_every_estimator_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "name",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
def test_the_checks_of_names_and_pandas_output(estimator, name):
    getattr(estimator_checks, name)(estimator.__name__, estimator(random_state=0))


def test_a_pipeline_classifies_tensors(estimator):
    codes = np.random.default_rng(0).random((300, 3))
    samples, labels = planted(codes=codes, noise=0.1)[0], codes[:, 0] > codes[:, 1]
    pipeline = make_pipeline(estimator(random_state=0), StandardScaler(), LogisticRegression())
    search = GridSearchCV(
        pipeline, {f"{estimator.__name__.lower()}__rank": [1, 3]}, cv=2, error_score="raise"
    )
    assert search.fit(samples[:200], labels[:200]).best_estimator_[0].rank == 3
    assert search.score(samples[200:], labels[200:]) > 0.9


def test_a_grid_search_uses_the_estimators_own_score(estimator):
    search = GridSearchCV(estimator(random_state=0), {"rank": [1, 3, 2]}, cv=2, error_score="raise")
    assert search.fit(planted(noise=0.05)[0]).cv_results_["rank_test_score"].tolist() == [3, 1, 2]


def test_pickles_go_on_and_clones_start_afresh(estimator):
    samples = planted(noise=0.1)[0]
    model = estimator(3, merge=[(0, 2)], schedule=ta.HalfLife(50), random_state=0).partial_fit(samples[:50])
    assert fingerprint(clone(model).partial_fit(samples[:50])) == fingerprint(model)
    copied = pickle.loads(pickle.dumps(model.partial_fit(samples[50:100])))
    assert fingerprint(copied.partial_fit(samples[100:])) == fingerprint(model.partial_fit(samples[100:]))


def test_a_second_fit_forgets_the_first(estimator):
    samples = planted(noise=0.1)[0]
    used = estimator(2, random_state=0).fit(pd.DataFrame(samples[:, 0, 0], columns=list("abcdefgh")))
    assert fingerprint(used.fit(samples)) == fingerprint(estimator(2, random_state=0).fit(samples))
    assert not hasattr(used, "feature_names_in_")


def test_tensor_codes_as_a_table(estimator):
    samples = planted(noise=0.1)[0]
    model = estimator(2, random_state=0).fit(samples)
    codes, table = model.transform(samples), model.set_output(transform="pandas").transform(samples)
    assert_array_equal(table.columns, model.get_feature_names_out())
    assert_array_equal(model.inverse_transform(table), model.inverse_transform(codes))
    assert model.encode(samples).shape == (200, *model.code_shape_)


@pytest.mark.parametrize("method", ["transform", "encode", "inverse_transform", "impute", "score"])
def test_an_unfitted_model_says_so(estimator, method):
    with pytest.raises(NotFittedError, match="Call fit"):
        getattr(estimator(), method)(np.ones((3, 4, 5)))
