import matplotlib
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from sksg import SGClassifier, plot_history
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
