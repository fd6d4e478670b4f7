"""Users' own estimators, through the loop."""

import pickle

import numpy as np
import pytest
from river import compose, forest, linear_model, naive_bayes, neighbors, preprocessing, tree
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

from driftline import Stealthy
from driftline.core.errors import SettingError, StateError
from driftline.models.estimators import SklearnModel


def orders(size=600, names=("fine", "fraud")):
    rng = np.random.default_rng(0)
    amounts, cities = rng.normal(size=size).tolist(), rng.choice(["Oslo", "Rome"], size).tolist()
    rows = [{"amount": a, "city": c} for a, c in zip(amounts, cities, strict=True)]
    scores = np.array(amounts) + 2 * (np.array(cities) == "Rome") - 1
    return rows, [names[i] for i in np.digitize(scores, [0, 1.2][: len(names) - 1])]


def stream(stealthy, rows, labels):
    ids = range(stealthy.engine.rows, stealthy.engine.rows + len(rows))
    return stealthy.process(rows, None, ids, labels, range(1, len(rows) + 1))


def accuracy(model, rows, labels, **options):
    stealthy = Stealthy(model, "inactive", **{"policy": "since_drift", **options})
    return np.mean(np.array(stream(stealthy, rows, labels).prediction)[-200:] == labels[-200:])


def by_name(**settings):
    columns = [(OneHotEncoder(**settings), ["city"]), (StandardScaler(), ["amount"])]
    return make_pipeline(make_column_transformer(*columns), LogisticRegression())


class Bare:
    """No base class and no probabilities."""

    def fit(self, X, y):
        self.inner = KNeighborsClassifier().fit(X, y)

    def predict(self, X):
        return self.inner.predict(X)


ESTIMATORS = [
    LogisticRegression(),
    LinearSVC(),
    SVC(decision_function_shape="ovo"),
    RandomForestClassifier(10),
    make_pipeline(StandardScaler(), KNeighborsClassifier()),
    GridSearchCV(LogisticRegression(), {"C": [1, 10]}, cv=2),
    by_name(categories=[["Oslo", "Rome"]]),
    Bare(),
    tree.HoeffdingTreeClassifier(nominal_attributes=["city"]),
    forest.ARFClassifier(3, seed=0),
    neighbors.KNNClassifier(engine=neighbors.LazySearch(50)),
    preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    (compose.Select("amount") + compose.FuncTransformer(lambda x: {"r": x["city"] == "Rome"}))
    | naive_bayes.GaussianNB(),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
@pytest.mark.parametrize("names", [("fine", "fraud"), (2, 1), ("c", "a", "b")])
@pytest.mark.slow
def test_learns_numbers_and_categories(estimator, names, caplog):
    # Without the city, the best possible is about 0.73 for two classes and 0.6 for three.
    least = 0.8 if len(names) == 2 else 0.67
    assert accuracy(estimator, *orders(names=names), policy="gf_lin", period=300) > least
    assert not caplog.records


@pytest.mark.parametrize("estimator", [Ridge(), linear_model.LinearRegression()])
def test_a_regressor_takes_whole_numbers_as_quantities(estimator):
    rows, _ = orders()
    labels = [round(10 * row["amount"]) for row in rows]
    served = stream(Stealthy(estimator, "inactive", "since_drift"), rows, labels)
    assert np.abs(np.subtract(served.prediction[-100:], labels[-100:])).mean() < 1


@pytest.mark.parametrize("estimator", [RandomForestClassifier(5), forest.ARFClassifier(3)])
def test_is_never_changed_and_is_pickled_only_on_request(estimator):
    before, (rows, labels) = pickle.dumps(estimator), orders()
    stealthy = Stealthy(estimator, "inactive", "rolling", period=200)
    stream(stealthy, rows[:300], labels[:300])
    with pytest.raises(StateError, match="allow_pickle"):
        stealthy.to_bytes()
    twin = Stealthy.from_bytes(stealthy.to_bytes(allow_pickle=True), allow_pickle=True)
    np.testing.assert_array_equal(
        *(stream(each, rows[300:], labels[300:]).probabilities for each in (stealthy, twin))
    )
    assert pickle.dumps(estimator) == before


def test_settings_can_name_the_users_classes():
    rows, labels = orders()
    always = DummyClassifier(strategy="constant", constant="fraud")
    assert accuracy(always, rows, labels) == np.mean(np.array(labels[-200:]) == "fraud")


def test_a_row_that_upsets_the_estimator_is_served_and_spoils_no_other(caplog):
    stealthy = Stealthy(by_name(), "inactive", "since_drift")
    stream(stealthy, *orders())
    rome, lima = {"amount": 2.0, "city": "Rome"}, {"amount": 2.0, "city": "Lima"}
    chances = stealthy.predict([rome, lima, rome, lima]).probabilities.max(axis=1)
    assert chances[0] == chances[2] > 0.9 and chances[1] == chances[3] < 0.7
    assert len(caplog.records) == 1 and "Lima" in caplog.text


def test_partial_fit_follows_a_drift_between_retrainings():
    rows, labels = orders(1_500)
    labels[200:] = orders(1_500, names=("fraud", "fine"))[1][200:]
    learner = SGDClassifier(learning_rate="constant", eta0=0.1)
    assert accuracy(learner, rows, labels) < 0.2
    assert accuracy(SklearnModel(estimator=learner, partial_fit_every=20), rows, labels) > 0.85


def test_a_trained_river_model_goes_on_from_what_it_knows():
    (rows, labels), trained = orders(), tree.HoeffdingTreeClassifier(nominal_attributes=["city"])
    for row, label in zip(rows, labels, strict=True):
        trained.learn_one(row, label)
    stealthy = Stealthy(trained, "inactive", "since_drift")
    stream(stealthy, rows[:2], ["fine", "fraud"])
    assert np.mean(np.array(stealthy.predict(rows).prediction) == labels) > 0.85


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression, r"pass an instance: LogisticRegression\(\)"),
        (KMeans(), "neither a classifier nor a regressor"),
        (StandardScaler(), "has no method predict"),
        (preprocessing.StandardScaler(), "has no method predict_one"),
        (3, "not int"),
        ("sklearn", "'estimator' is required"),
    ],
)
def test_what_cannot_be_a_model_is_refused(model, message):
    with pytest.raises(SettingError, match=message):
        Stealthy(model)
