"""The main job, end to end."""

import pandas as pd
import pytest

from bnpecon.__main__ import main


def test_paper(tmp_path, capsys):
    main(["--out", str(tmp_path / "new")])
    assert "March 2013" in " ".join(capsys.readouterr().out.split())
    assert len(list(tmp_path.glob("new/figure-*.png"))) == 4
    tables = {path.stem: pd.read_csv(path) for path in tmp_path.glob("new/*.csv")}
    assert tables["bandwidths"]["bandwidth"][0] == pytest.approx(0.0917, abs=1e-4)
    assert tables["convergence"]["R-hat"].max() <= 1.01
    assert tables["occupied-clusters"]["men"].sum() == pytest.approx(1)
    assert tables["peak-ages"]["estimate"].between(40, 50).all()
