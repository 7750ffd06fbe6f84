"""A short report on a fit, as text and as HTML."""

import html
import numbers
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bnpecon.analysis.evaluators import evaluator
from bnpecon.analysis.tables import COLUMNS, figures
from bnpecon.core.errors import listed
from bnpecon.core.quantity import SamplingQuantity
from bnpecon.intake import Evaluator, Sample, Variable
from bnpecon.results import Result

_LAYOUT: dict[str, Any] = {"max_rows": 40, "index_names": False}
_RECORDED = {
    "posterior_kind": "posterior",
    "sampler": "sampler",
    "r_hat": "largest R-hat",
    "ess_bulk": "smallest bulk ESS",
}


def _text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, numbers.Real):
        return str(value)
    if np.isnan(number := float(value)):
        return ""
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e12 else f"{number:.4g}"


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    p_values = {"p": table["p"].map("{:.3f}".format)} if "p" in table else {}
    return table.map(_text).assign(**p_values)


def _short(label: Any, width: int = 44) -> str:
    """A label with its middle cut out, since Stata's value labels can fill a line."""
    text = str(label)
    return text if len(text) <= width else f"{text[: width - 9]}…{text[-8:]}"


@dataclass(frozen=True)
class Summary:
    """What `summary` returns. Print it, show it in a notebook, or take its ``tables``."""

    title: str
    facts: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    notes: list[str]

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        facts = [f"{label:<{width}}  {_text(value)}" for label, value in self.facts.items()]
        tables = [
            f"{title}\n{_cells(table).rename(_short).to_string(**_LAYOUT)}"
            for title, table in self.tables.items()
        ]
        notes = [textwrap.fill(note, 88) for note in self.notes]
        return "\n\n".join([self.title, "\n".join(facts), *tables, *notes])

    def _repr_html_(self) -> str:
        facts = pd.Series(self.facts, dtype=object).to_frame().map(_text).to_html(header=False)
        tables = [
            f"<p><strong>{html.escape(title)}</strong></p>" + _cells(table).to_html(**_LAYOUT)
            for title, table in self.tables.items()
        ]
        notes = [f"<p>{html.escape(note)}</p>" for note in self.notes]
        body = "".join([f"<h4>{html.escape(self.title)}</h4>", facts, *tables, *notes])
        # The classes keep MathJax from reading users' dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def summary(fit: Result) -> Summary:
    """What was fitted, how each variable was treated, the tuning and any coefficients."""
    fitted = evaluator(fit)
    sample = fitted.sample
    facts = _design_facts(sample) | fitted.facts()
    facts |= {label: fit.attrs[key] for key, label in _RECORDED.items() if key in fit.attrs}
    if "converged" in fit.attrs:
        facts |= {"converged": bool(fit.attrs["converged"]), "draws": fitted.draw_count}
    else:
        facts |= {"bootstrap replicates": fitted.draw_count}
    treated = {name: _treatment(sample, v) for name, v in sample.variables.items()}
    tables = {"Variables": pd.DataFrame.from_dict(treated, "index"), **fitted.tables()}
    if (coefficients := _coefficients(fitted)) is not None:
        tables["Coefficients, with 95% intervals"] = coefficients
    facts = {label[0].upper() + label[1:]: value for label, value in facts.items()}
    notes = fitted.notes() + _lone_levels(sample)
    return Summary(f"{fitted.estimator}: {sample.formula.text}", facts, tables, notes)


def _lone_levels(sample: Sample) -> list[str]:
    """A row with a coefficient to itself has no residual, from which to tell its noise."""
    lone = [
        f"{variable.name}[{variable.levels[code]}]"
        for variable in sample.linear
        if not variable.is_continuous
        for code in np.flatnonzero(np.bincount(variable.values, sample.design.count) < 1.5)
    ]
    note = f"One observation each, too few for a robust standard error: {listed(lone, 5)}."
    return [note] if lone else []


def _design_facts(sample: Sample) -> dict[str, Any]:
    design, survey = sample.design, sample.survey
    facts: dict[str, Any] = {"observations": design.observations}
    if sample.is_collapsed:
        facts["lazy input"] = f"reduced to {len(sample):,} weighted rows"
    if sample.dropped:
        facts["missing, dropped"] = ", ".join(f"{n:,} in {v}" for v, n in sample.dropped.items())
    if design.is_weighted and "weights" in survey:
        facts[f"{design.weight_type} weights"] = survey["weights"]
    if design.weight_type == "sampling":
        facts["effective observations"] = design.effective_size
    if design.cluster is not None:
        facts["clusters"] = f"{design.cluster.max() + 1:,} of {survey['cluster']}"
    if design.stratum_labels is not None:
        facts["strata"] = f"{len(design.units):,} of {survey['strata']}"
    if design.replicate_scales:
        scales = design.replicate_scales
        facts["replicate weights"] = f"{len(scales)}, with mean scale {np.mean(scales):.4g}"
    return facts | {key: survey[key] for key in ("subset", "top_code") if key in survey}


def _treatment(sample: Sample, variable: Variable) -> dict[str, str]:
    roles = {"outcome": [sample.outcome], "linear": sample.linear, "smooth": sample.smooth}
    role = " and ".join(name for name, members in roles.items() if variable in members)
    if variable.is_continuous:
        values = " to ".join(map(_text, variable.limits))
    else:
        levels = [_short(level, 16) for level in variable.levels]
        shown = levels if len(levels) <= 3 else [levels[0], "...", f"{levels[-1]} ({len(levels)})"]
        values = (" < " if variable.kind == "ordered" else ", ").join(shown)
    return ({} if sample.is_density else {"role": role}) | {"kind": variable.kind, "values": values}


def _coefficients(fitted: Evaluator) -> pd.DataFrame | None:
    if (found := fitted.coefficients()) is None:
        return None
    names, quantity = found
    table = pd.DataFrame(figures(quantity), pd.Index(names, name="term"), COLUMNS)
    if isinstance(quantity, SamplingQuantity):
        ratio = table["estimate"] / table["se"]
        table.insert(2, "t", ratio)
        table.insert(3, "p", 2 * special.stdtr(min(quantity.degrees_of_freedom, 1e9), -ratio.abs()))
    return table
