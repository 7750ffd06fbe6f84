"""``python -m bnpecon``: the figures and tables of Chan, Henderson, Parmeter and Tobias (2017).

It uses only the public API, so it is also an example.
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from rich.console import Console

import bnpecon as bnp
from bnpecon import classical, models

SEED = 2017
WAGE, AGE = "Log hourly wage (2004 dollars)", "Age (years)"
SOURCE = (
    "College graduates in the March 2005 Current Population Survey. The paper uses married white "
    "graduates of March 2013, so its numbers differ."
)
Fits = dict[str, Any]


def new_figure(title: str, panels: int = 1) -> tuple[Figure, Any]:
    figure = Figure(figsize=(2 + 4.2 * panels, 4.2), layout="constrained")
    figure.suptitle(title)
    figure.supxlabel("College graduates, March 2005 CPS. Shaded: 95% bands.", size=8, color="0.3")
    return figure, figure.subplots(1, panels)


def kernel_figure(densities: Fits) -> Figure:
    figure, ax = new_figure("Kernel densities of log wages")
    bnp.plot(densities, ax=ax).set(xlabel=WAGE, ylabel="Density")
    return figure


def mixture_figure(finite: Fits, dirichlet: Fits) -> Figure:
    figure, axes = new_figure("Bayesian densities of log wages", 2)
    titles = ("Mixture of five normals", "Dirichlet process mixture")
    for ax, fits, title in zip(axes, (finite, dirichlet), titles, strict=True):
        bnp.plot(fits, ax=ax).set(xlabel=WAGE, ylabel="Density", title=title)
    axes[1].sharey(axes[0])
    return figure


def profile_figure(title: str, curves: dict[str, tuple[Any, dict[str, Any]]]) -> Figure:
    """Each curve is a fit, and the points at which to show it."""
    figure, axes = new_figure(title, 2)
    labels = ("Mean log hourly wage", "Change in log wage per year of age")
    for ax, derivative, label in zip(axes, (None, "age"), labels, strict=True):
        tables = {
            name: bnp.predict(*curve, derivative=derivative) for name, curve in curves.items()
        }
        bnp.plot(tables, ax=ax).set(xlabel=AGE, ylabel=label)
    return figure


def gap_figure(gaps: dict[str, pd.DataFrame]) -> Figure:
    figure, ax = new_figure("The gender gap by age, with simultaneous bands")
    bnp.plot(gaps, ax=ax).set(xlabel=AGE, ylabel="Men's mean log wage less women's")
    return figure


def bandwidth_table(densities: Fits, local: Any) -> pd.DataFrame:
    fits = {f"density, {name}": fit for name, fit in densities.items()} | {"local linear": local}
    columns = {name: fit["estimate"]["bandwidth"].to_series() for name, fit in fits.items()}
    return pd.concat(columns, names=["fit"]).to_frame()


def cluster_table(dirichlet: Fits) -> pd.DataFrame:
    shares = {
        name: fit["posterior"]["occupied"].to_series().clip(upper=8).value_counts(normalize=True)
        for name, fit in dirichlet.items()
    }
    return pd.DataFrame(shares).sort_index().fillna(0).rename({8: "8 or more"})


def peak_table(local: Any, profiles: Fits) -> pd.DataFrame:
    kernel = bnp.peak(local).set_index("gender").rename({"male": "men", "female": "women"})
    bayesian = pd.concat([bnp.peak(fit).set_axis([name]) for name, fit in profiles.items()])
    parts = {"local linear": kernel.loc[list(profiles)], "smoothness prior": bayesian}
    return pd.concat(parts, names=["fit", "sample"]).round(1)


def convergence_table(families: dict[str, Fits]) -> pd.DataFrame:
    rows = {
        (family, name): {"R-hat": fit.attrs["r_hat"], "bulk ESS": round(fit.attrs["ess_bulk"])}
        for family, fits in families.items()
        for name, fit in fits.items()
    }
    return pd.DataFrame.from_dict(rows, "index").rename_axis(["model", "sample"])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m bnpecon", description=__doc__)
    parser.add_argument(
        "--out",
        type=Path,
        default="bnpecon-paper",
        metavar="DIR",
        help="where to write (default: %(default)s)",
    )
    out = parser.parse_args(arguments).out
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot write to {out}: {error.strerror}")
    console, steps = Console(markup=False, highlight=False), iter(range(1, 7))
    console.print(SOURCE)

    def step(what: str) -> None:
        console.print(f"[{next(steps)}/6] {what}", style="dim")

    graduates = bnp.datasets.cps().query("education == 16")
    samples = {
        "men": graduates.query("gender == 'male'"),
        "women": graduates.query("gender == 'female'"),
    }

    def fit_both(model: Any, formula: str) -> Fits:
        return {
            name: model(formula, rows, prior="paper").fit(random_seed=SEED)
            for name, rows in samples.items()
        }

    step("Kernel densities")
    densities = {
        name: classical.kernel_density("log_wage", rows, bandwidth="normal-reference")
        for name, rows in samples.items()
    }
    step("Finite mixtures")
    finite = fit_both(models.FiniteMixture, "log_wage")
    step("Dirichlet process mixtures")
    dirichlet = fit_both(models.DirichletMixture, "log_wage")
    step("Local linear regression, cross-validated")
    local = classical.kernel_regression("log_wage ~ age + gender", graduates, random_seed=SEED)
    step("Regressions with the smoothness prior")
    profiles = fit_both(models.SmoothRegression, "log_wage ~ age")

    step("Figures and tables")
    ages, genders = {"age": range(21, 65)}, {"men": "male", "women": "female"}
    gaps = {
        "local linear": bnp.difference(
            local, between={"gender": ["male", "female"]}, band="simultaneous"
        ),
        "smoothness prior": bnp.difference(profiles["men"], profiles["women"], band="simultaneous"),
    }
    figures = {
        "figure-1-kernel-densities": kernel_figure(densities),
        "figure-2-mixture-densities": mixture_figure(finite, dirichlet),
        "figure-3-kernel-regression": profile_figure(
            "Wages by age: local linear regression",
            {name: (local, ages | {"gender": level}) for name, level in genders.items()},
        ),
        "figure-4-smooth-regression": profile_figure(
            "Wages by age: the smoothness prior",
            {name: (fit, ages) for name, fit in profiles.items()},
        ),
        "gender-gap": gap_figure(gaps),
    }
    for name, figure in figures.items():
        figure.savefig(out / f"{name}.png", dpi=200)
    families = {"finite mixture": finite, "DP mixture": dirichlet, "smoothness prior": profiles}
    tables = {
        "bandwidths": ("Bandwidths", bandwidth_table(densities, local)),
        "occupied-clusters": ("Posterior of the DP's occupied clusters", cluster_table(dirichlet)),
        "peak-ages": ("Age of peak wages, with 95% intervals", peak_table(local, profiles)),
        "convergence": ("Convergence: the worst label-free quantity", convergence_table(families)),
    }
    for name, (title, table) in tables.items():
        table.to_csv(out / f"{name}.csv")
        console.print(f"\n{title}", style="bold")
        console.print(table.round(4).to_string())
    console.print(f"\nWrote {len(figures)} figures and {len(tables)} tables to {out}")


if __name__ == "__main__":
    main()
