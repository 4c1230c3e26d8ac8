import datetime
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import accuracy_score

from sksg import SGClassifier, SGRegressor, schedules, solvers
from sksg.backends.cpu.rows import compressing
from tests.samples import estimator, make

X, y = make("multiclass", density=np.array([1, 1, 0.5, 0.3, 0.5, 1]))
X = np.round(10 * np.abs(X))  # Exact in every dtype.


def quick(**given):
    return SGClassifier(**{"eta0": 0.05, "max_iter": 2, "tol": None, "random_state": 0} | given)


def unsorted_with_duplicates(X):
    """Each entry is stored as two halves, and every zero is stored."""
    n, d = X.shape
    return sparse.csr_matrix(
        (np.tile(X / 2, 2).ravel(), np.tile(np.arange(d), 2 * n), np.arange(n + 1) * 2 * d)
    )


def memory_mapped(X, path):
    np.save(path / "X.npy", X)
    return np.load(path / "X.npy", mmap_mode="r")


FORMS = {
    **{dtype: lambda X, dtype=dtype: X.astype(dtype) for dtype in ("f4", "f2", "u1", "i8", ">f8", "O", "g")},
    **{
        form: lambda X, form=form: sparse.csr_array(X).asformat(form)
        for form in ("csr", "csc", "coo", "lil", "dok", "bsr")
    },
    "csr float32": lambda X: sparse.csr_matrix(X, dtype=np.float32),
    "csr int8": lambda X: sparse.csr_matrix(X, dtype=np.int8),
    "csr unsorted": lambda X: sparse.csr_matrix(X[:, ::-1])[:, [5, 4, 3, 2, 1, 0]],
    "csr duplicates": unsorted_with_duplicates,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "list": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(X, columns=list("abcdef")).astype({"a": "Int64", "b": "float32"}),
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("form", [*FORMS, "memory map"])
def test_every_form_of_x_gives_one_result(form, tmp_path):
    held = FORMS[form](X) if form in FORMS else memory_mapped(X, tmp_path)
    before = pickle.dumps(held)
    assert_allclose(
        quick().fit(held, y).decision_function(held), quick().fit(X, y).decision_function(X), atol=1e-12
    )
    assert form == "pandas" or pickle.dumps(held) == before  # A frame fills caches when it is read.


@pytest.mark.parametrize(
    "form",
    [list, np.array, lambda y: np.array(y, object), pd.Series, pd.Categorical, pl.Series],
    ids=["list", "array", "object", "pandas", "categorical", "polars"],
)
@pytest.mark.parametrize("names", [["a", "b", "c"], [-7, 0, 10**12]], ids=["text", "integers"])
def test_every_form_of_labels_gives_one_result(form, names):
    model = quick().fit(X, form([names[k] for k in y]))
    assert model.predict(X).tolist() == [names[k] for k in quick().fit(X, y).predict(X)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("given", [{"solver": "saga"}, {"eta0": 0.001, "early_stopping": True}], ids=str)
def test_x_is_not_copied(given, layout, dtype):
    X, y = make(n=4000, d=500)
    X = layout(X.astype(dtype))
    model = SGClassifier(max_iter=1, tol=None, random_state=0, **given)
    model.fit(X, y).predict(X)
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 500  # A quarter of X in float32.


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize(
    ("part", "place", "value"),
    [("indices", 3, 60), ("indices", 3, -1), ("indptr", 2, 0), ("indptr", 0, 1), ("indptr", -1, 10**6)],
)
def test_malformed_matrices_are_refused(form, part, place, value):
    bad = sparse.csr_array(X).asformat(form)
    getattr(bad, part)[place] = value
    model = quick().fit(X, y)
    for call in (lambda: model.fit(bad, y), lambda: model.partial_fit(bad, y), lambda: model.predict(bad)):
        with pytest.raises(ValueError, match=f"malformed {form.upper()}"):
            call()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("given", [{}, {"eta0": 0.01, "max_iter": 2, "tol": None}], ids=["auto", "sgd"])
def test_a_matrix_of_mostly_zeros_gives_the_dense_result(given, dtype, monkeypatch):
    X, y = make("multiclass", n=3000, d=50, density=np.r_[1, 0.95, np.full(48, 0.1)])
    X, model = (X + 3 * (X != 0)).astype(dtype), SGClassifier(random_state=0, **given)
    assert_array_equal(compressing.compressed(X).toarray(), X)
    with pytest.raises(ValueError, match="NaN, first at row 3, column 2"):
        model.fit(spoiled(X, np.nan), y)
    found = model.fit(X, y).predict_proba(X)
    monkeypatch.setattr(compressing, "_DENSEST", 0)
    assert_allclose(found, model.fit(X, y).predict_proba(X), atol=1e-11 if given else 5e-3)


def test_a_matrix_that_is_denser_than_it_looks_stays_as_it_is():
    X = np.ones((6100, 50))
    X[::100] = 0
    assert compressing.compressed(X) is None


@pytest.mark.parametrize("given", [{"standardize": False}, {"early_stopping": True}, {}], ids=str)
@pytest.mark.parametrize("weight", [0, 1])
def test_nan_is_found_in_any_row(given, weight):
    with pytest.raises(ValueError, match="X contains NaN, first at row 3, column 2"):
        SGClassifier(**given).fit(
            spoiled(X, np.nan), y, sample_weight=np.where(np.arange(60) == 3, weight, 1)
        )


def spoiled(values, value):
    values = values.astype(float if isinstance(value, float) else object)
    values[(3, 2)[: values.ndim]] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": spoiled(X, np.nan)}, "X contains NaN, first at row 3, column 2"),
        ({"X": sparse.csr_array(spoiled(X, -np.inf))}, "X contains infinity, first at row 3, column 2"),
        ({"X": np.ma.masked_equal(X, 0)}, "masked"),
        ({"X": spoiled(X, "high")}, "high"),
        ({"X": X[:, 0]}, "Expected 2D"),
        ({"X": X[:0], "y": y[:0]}, "0 sample"),
        ({"y": y[1:]}, "X has 60 rows and y has 59"),
        ({"y": spoiled(y, np.nan)}, "y contains NaN"),
        ({"y": spoiled(y, None)}, "missing labels"),
        ({"y": pd.Series(spoiled(y, None), dtype="Int64")}, "NaN|missing labels"),
        ({"y": y + 0.5}, "continuous"),
        ({"y": [Decimal(int(label)) / 2 for label in y]}, "continuous"),
        ({"y": 0 * y}, "1 class"),
        ({"sample_weight": np.ones(59)}, "one entry per row"),
        ({"sample_weight": spoiled(y, np.inf)}, "sample_weight contains infinity"),
        ({"sample_weight": 0 * y}, "non-zero"),
        ({"coef_init": np.ones((6, 3))}, "coef_init has shape"),
        ({"intercept_init": [1, np.nan, 3]}, "intercept_init contains NaN"),
        ({"X_val": X}, "both X_val and y_val"),
        ({"X_val": X[:, 1:], "y_val": y}, "5 features"),
        ({"X_val": X, "y_val": y + 1}, "y_val has the label 3"),
    ],
)
def test_bad_data_is_named_and_changes_nothing(arguments, message):
    model = quick().fit(X[:, :4], y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y} | arguments)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("name", SGClassifier().get_params())
@pytest.mark.parametrize("value", ["nonsense", np.nan, [-1]], ids=str)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        SGClassifier(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"eta0": 0}, r"eta0 must be a number in \(0, inf\) or 'auto'"),
        ({"max_iter": 2.5}, "max_iter must be an integer"),
        ({"loss": "poisson"}, "loss must be one of"),
        ({"learning_rate": 0.1, "eta0": 0.1}, "both give the step"),
        ({"learning_rate": "pa1"}, "aprox"),
        ({"learning_rate": "optimal", "alpha": 0}, "divides by alpha"),
        ({"learning_rate": schedules.Exponential(2)}, "rate must be"),
        ({"solver": solvers.Adam(beta_1=1)}, "beta_1 must be"),
        ({"solver": "saga", "learning_rate": "exact"}, "SAGA cannot use .*Exact.* one of: 'gd'"),
        ({"solver": "gd", "learning_rate": "exact", "penalty": "l1"}, "armijo"),
        ({"solver": "gd", "batch_size": 8}, "GD cannot use batch_size.*'sgd'"),
        ({"solver": "newton", "eta0": 0.1}, "Newton cannot use eta0"),
        ({"solver": "iretr", "loss": "hinge"}, "hinge.*'sgd'"),
        ({"class_weight": {0: -1}}, r"class_weight\[0\]"),
        ({"early_stopping": True, "validation_fraction": 0.01}, "validation_fraction"),
    ],
)
def test_what_cannot_work_is_refused_at_fit(given, message):
    model = SGClassifier(**given)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert vars(model).keys() == model.get_params(deep=False).keys()


def test_poisson_refuses_negative_counts():
    with pytest.raises(ValueError, match="non-negative"):
        SGRegressor("poisson").fit(X, y - 1)


@pytest.mark.parametrize("solver", ["auto", "sgd", "saga", "dynamic"])
def test_rows_of_weight_zero_are_absent(solver):
    weights, wild = (np.arange(60) % 3).astype(float), X.copy()
    wild[weights == 0] = 1e12
    model = estimator(solver=solver, max_iter=3, tol=None)
    expected = model.fit(X[weights > 0], y[weights > 0], sample_weight=weights[weights > 0]).coef_
    assert_array_equal(model.fit(wild, y, sample_weight=weights).coef_, expected)


DAYS = np.datetime64("2024-01-01", "ms") + np.arange(60) * np.timedelta64(1, "D")
DATED = {
    "pandas": lambda: pd.DataFrame({"when": DAYS, "x": X[:, 0]}),
    "polars": lambda: pl.DataFrame({"when": DAYS.astype("M8[ns]"), "x": X[:, 0]}),
    "polars date": lambda: pl.DataFrame({"when": DAYS.astype("M8[D]"), "x": X[:, 0]}),
    "polars duration": lambda: pl.DataFrame({"when": DAYS - DAYS[0], "x": X[:, 0]}),
    "polars time": lambda: pl.DataFrame({"when": [datetime.time(9)] * 60, "x": X[:, 0]}),
    "arrow": lambda: pa.table({"when": DAYS, "x": X[:, 0]}),
    "arrow batch": lambda: pa.record_batch({"when": DAYS, "x": X[:, 0]}),
    "categories": lambda: pd.DataFrame({"when": pd.Categorical(DAYS), "x": X[:, 0]}),
    "periods": lambda: pd.DataFrame({"when": pd.DatetimeIndex(DAYS).to_period("D"), "x": X[:, 0]}),
    "array": lambda: np.column_stack([DAYS, DAYS]),
    "list": lambda: [[day, 1.0] for day in DAYS.astype("M8[ns]")],
}


@pytest.mark.parametrize("form", DATED)
def test_dates_are_refused_in_every_form(form):
    named = form not in ("array", "list")
    plain = pl.DataFrame({"when": X[:, 1], "x": X[:, 0]}) if named else X[:, :2]
    model, dated = SGRegressor().partial_fit(plain, y), DATED[form]()
    for call in (model.fit, model.partial_fit, model.score):
        with pytest.raises(ValueError, match=f"{'when. of ' * named}X holds dates or durations"):
            call(dated, y)


@pytest.mark.parametrize(
    "form", [np.array, list, pd.Series, pd.Index, pd.array, pd.Categorical, pl.Series, pa.array]
)
def test_a_missing_date_is_no_number(form):
    durations = DAYS - DAYS[0]
    durations[3] = np.timedelta64("NaT", "D")
    with pytest.raises(ValueError, match=r"missing values \(NaT\)"):
        SGRegressor().fit(durations[:, None], y)
    with pytest.raises(ValueError, match="dates or durations"):
        SGRegressor().fit(X, form(durations))
    with pytest.raises(ValueError, match="dates or durations"):
        SGRegressor().fit(X, y).score(X, form(durations))
    with pytest.raises(ValueError, match="missing labels"):
        SGClassifier().fit(X, form(durations))


def test_a_lazy_frame_is_told_to_collect():
    table = pl.DataFrame(X)
    model = SGClassifier().partial_fit(table, y, classes=range(3))
    for call in (model.fit, model.partial_fit, model.score):
        with pytest.raises(ValueError, match=r"collect\(\)"):
            call(table.lazy(), y)


@pytest.mark.parametrize(
    "form",
    [
        lambda y: pd.Series(2**60 + y, dtype="Int64"),
        lambda y: pd.Series(2**60 + y, dtype="int64[pyarrow]"),
        lambda y: pd.Series(2**60 + y, dtype="category"),
        lambda y: pl.Series(2**60 + y),
        lambda y: [2**63 - 1 + int(label) for label in y],
        lambda y: [2**70 + int(label) for label in y],
        lambda y: y.astype(object),
        lambda y: pd.cut(y, 3),
        lambda y: pd.Series(pd.cut(y, 3)),
        lambda y: DAYS[y],
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_unusual_labels_score_as_plain_ones(method, form):
    def score(labels):
        extra = {"classes": labels} if method == "partial_fit" else {}
        model = getattr(SGClassifier(random_state=0), method)(X, labels, **extra).partial_fit(X, labels)
        return model.score(X, labels, sample_weight=1 + X[:, 0])

    assert score(form(y)) == score(y) < 1


def test_score_is_scikit_learns_accuracy():
    model, weights, other = quick().fit(X, y), X[:, 0], np.where(X[:, 1] > 10, 7, y)
    assert model.score(X, other, weights) == pytest.approx(
        accuracy_score(other, model.predict(X), sample_weight=weights)
    )
    for bad, message in ((y[1:], "inconsistent"), (y.astype(str), "labels such as"), (y + 0.5, "continuous")):
        with pytest.raises(ValueError, match=message):
            model.score(X, bad)


def test_dates_among_a_streams_targets():
    with pytest.raises(ValueError, match="dates or durations"):
        SGRegressor().partial_fit(X, X[:, :2]).partial_fit(X, DATED["polars"]())
