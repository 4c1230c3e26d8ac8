import matplotlib
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from sksg import SGClassifier, SGRegressor, plot_history, plot_path, regularization_path
from tests.samples import make

matplotlib.use("agg")


def test_lines_are_the_histories():
    X, y = make()
    models = [SGClassifier(solver=name, max_iter=4, tol=None).fit(X, y) for name in ("sgd", "sirtr")]
    ax = plot_history([models[0], make_pipeline(models[1])], "seconds", optimum=0.1)
    for line, model in zip(ax.lines, models, strict=True):
        assert_array_equal(line.get_data(), [model.history_["seconds"], model.history_["objective"] - 0.1])
        assert model.solver in line.get_label()
    assert ax.get_yscale() == "log"


def test_labels_stay_text():
    model, figure = SGClassifier().fit(*make()), Figure()
    ax = plot_history({r"$\cost{$": model, "_hidden": model}, ax=figure.subplots())
    figure.draw_without_rendering()
    assert len(ax.get_legend().get_texts()) == 2


def test_errors_name_the_cause():
    with pytest.raises(NotFittedError):
        plot_history(SGClassifier())
    with pytest.raises(ValueError, match=r"'passes'.*validation_loss"):
        plot_history(SGClassifier().fit(*make()), y="validation_loss")


def test_the_path_of_a_fit_shows_its_losses_and_its_choice():
    model = SGClassifier().fit(*make())
    curve, choice = plot_path(make_pipeline(model), ax=Figure().subplots()).lines
    assert_array_equal(curve.get_data(), [model.path_["alpha"], model.path_["loss"]])
    assert choice.get_xdata()[0] == model.alpha_
    for table in (model.path_, pd.DataFrame(model.path_)):
        assert_array_equal(plot_path(table, ax=Figure().subplots()).lines[0].get_data(), curve.get_data())


def test_coefficients_are_drawn_on_one_scale_and_the_largest_named():
    X, y = make("regression", d=14)
    table = pd.DataFrame(X * 10.0 ** (pd.RangeIndex(14) % 5).to_numpy()).add_prefix("$x")
    path, figure = regularization_path(SGRegressor(), table, y, [1, 0.1]), Figure()
    ax = plot_path(path, ax=figure.subplots())
    figure.draw_without_rendering()
    curves = path.coefs * table.std(ddof=0).to_numpy()
    largest = abs(curves).max(axis=0).argmax()
    assert ax.lines[0].get_ydata() == pytest.approx(curves[:, largest])
    assert ax.lines[0].get_label() == rf"\$x{largest}" and ax.get_xscale() == "log"
    assert (len(ax.lines), len(ax.get_legend().get_texts())) == (14, 10)


def test_what_has_no_path_is_refused():
    with pytest.raises(NotFittedError):
        plot_path(SGClassifier())
    with pytest.raises(ValueError, match="did not search"):
        plot_path(SGClassifier(alpha=0.1).fit(*make()))
    with pytest.raises(TypeError, match="plot_path takes"):
        plot_path([1, 2])
