"""What figures hold."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import bnpecon as bnp
from bnpecon import classical
from tests.simulated import survey


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def legend(ax):
    return [entry.get_text() for entry in ax.get_legend().get_texts()]


def test_curves_are_the_predictions_and_labels_stay_text():
    data = survey().rename(columns={"x": r"$\bad$"})
    fit = classical.kernel_regression(r"y ~ `$\bad$` + g", data, draws=0)
    ax = bnp.plot({"_a $x^$": fit})
    ax.figure.canvas.draw()
    assert legend(ax) == [r" _a \$x^\$, u", r" _a \$x^\$, v"]
    drawn = np.concatenate([line.get_ydata() for line in ax.lines])
    np.testing.assert_allclose(drawn, bnp.predict(fit)["estimate"])


def test_a_panel_for_each_component():
    axes = bnp.plot(classical.additive("y ~ x + z", survey()), band="simultaneous")
    assert [ax.get_xlabel() for ax in axes] == ["x", "z"]


def test_contour_criterion_bins_and_tables():
    fit = classical.kernel_regression("y ~ x + z", survey(), draws=0)
    assert bnp.plot(fit, kind="contour").collections
    for ax in bnp.plot(fit, kind="criterion"):
        assert np.nanmin(ax.lines[0].get_ydata()) >= float(fit["estimate"]["cv_score"]) - 1e-9
    assert len(bnp.plot(fit, along="z", data="bins", band=None).collections) == 1
    table = bnp.predict(fit, {"x": [2.0, 3.0, 4.0] * 2, "z": [0.0] * 3 + [0.5] * 3})
    assert legend(bnp.plot(table)) == ["0.0", "0.5"]
    with pytest.raises(bnp.InputError, match="2 panels"):
        bnp.plot(fit, ax=plt.gca())
