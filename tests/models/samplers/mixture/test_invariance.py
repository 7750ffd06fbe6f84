"""Every sampler and every move leaves its posterior invariant, and planted errors do not."""

import numpy as np
import pytest

from bnpecon.models.samplers.diagnostics import monte_carlo_error
from bnpecon.models.samplers.mixture import collapsed
from bnpecon.models.samplers.mixture.chains import CollapsedChain, GibbsChain
from bnpecon.models.samplers.mixture.state import WeightedCells
from bnpecon.models.verification import bonferroni_limit
from tests.models.calibration import geweke, sbc
from tests.models.samplers.mixture.joint import Joint, hyperparameters, planted

slow = pytest.mark.slow
FINITE, STICKS = {}, {"sticks": True, "components": 6}
LEARNED, PLANE = STICKS | {"learned": True}, {"size": 2}
MODELS = {
    "finite": Joint(hyperparameters()),
    "learned": Joint(hyperparameters(**LEARNED)),
    "censored": Joint(hyperparameters(**STICKS), limit=0.5),
    "finite plane": Joint(hyperparameters(**PLANE)),
    "learned plane": Joint(hyperparameters(**LEARNED, **PLANE)),
}
SAMPLERS = {
    "collapsed": lambda joint: joint.collapsed_step(),
    "gibbs": lambda joint: joint.gibbs_step(sweeps=30),
    "fractional gibbs": lambda joint: joint.gibbs_step(sweeps=60, split=True),
    "surrogate": lambda joint: joint.surrogate_step(draws=20),
    "tempered": lambda joint: joint.tempered_step(),
}
QUICK = [("finite", "collapsed"), ("learned", "gibbs"), ("censored", "fractional gibbs")]
ALL = [(model, sampler) for model in MODELS for sampler in SAMPLERS]


def sizes(quick, full):
    return [(*case, quick) for case in QUICK] + [pytest.param(*c, full, marks=slow) for c in ALL]


@pytest.mark.parametrize(("model", "sampler", "draws"), sizes(1200, 12_000))
def test_geweke(model, sampler, draws):
    joint = MODELS[model]
    assert geweke(*joint.functions(SAMPLERS[sampler](joint)), draws=draws, seed=1) < 1


@pytest.mark.parametrize(("model", "sampler", "replications"), sizes(100, 1000))
def test_simulation_based_calibration(model, sampler, replications):
    joint = MODELS[model]
    functions = joint.functions(SAMPLERS[sampler](joint))
    assert sbc(*functions, replications=replications, draws=7, seed=1) < 1


def drift(joint, step, replications):
    """The largest z, as a share of its limit, of the change that a step makes to exact draws.

    Parameters drawn from the prior are an exact draw from the posterior of the data they
    generate. So this tests even a move that cannot reach every state by itself.
    """
    rng, pairs = np.random.default_rng(1), []
    for _ in range(replications):
        state = joint.draw_prior(rng)
        cells = joint.simulate(state, rng)
        pairs.append([joint.summarise(each, cells) for each in (state, step(state, cells, rng))])
    pairs = np.array(pairs)
    below = pairs <= np.quantile(pairs, [0.2, 0.5, 0.8], axis=(0, 1))[:, None, None]
    change = np.diff(below.astype(float), axis=2)
    z = change.sum(axis=1) / np.sqrt(np.maximum(np.square(change).sum(axis=1), 1))
    return np.abs(z).max() / bonferroni_limit(z.size)


MOVES = [("finite", move) for move in ("walk", "redraw", "transfer", "resplit", "swap", "glide")]
MOVES += [("learned", move) for move in ("transfer", "resplit", "swap", "split or merge", "end")]
MOVES += [("learned", "glide")]


@pytest.mark.parametrize(
    ("model", "move", "replications"),
    [(*case, 400) for case in MOVES]
    + [
        pytest.param(model + plane, move, 8000, marks=slow)
        for model, move in MOVES
        for plane in ("", " plane")
    ],
)
def test_each_move(model, move, replications):
    joint = MODELS[model]
    assert drift(joint, joint.collapsed_step([move] * 100), replications) < 1


def test_the_test_on_finer_cells_undoes_the_error_of_rough_ones():
    joint = MODELS["learned"]
    assert drift(joint, joint.surrogate_step(widen=2), 400) < 1
    assert drift(joint, joint.surrogate_step(widen=2, tested=False), 400) > 1


@pytest.mark.parametrize("size", [1, pytest.param(2, marks=slow), pytest.param(3, marks=slow)])
@pytest.mark.parametrize("sampler", ["collapsed", pytest.param("gibbs", marks=slow)])
def test_a_flat_likelihood_returns_the_prior(sampler, size):
    """A long chain finds biases that are too small for the tests above."""
    joint, rng = Joint(hyperparameters(**LEARNED, size=size)), np.random.default_rng(1)
    # Twenty rows that exceed minus infinity; with several variables, no rows to speak of.
    rows = (np.full((1, 1), -1e9), np.full(1, 20.0), 0)
    rows = rows if size == 1 else (np.zeros((size, 1)), np.full(1, 1e-9), 1)
    cells, start = WeightedCells(*rows, tuple(range(size))), joint.draw_prior(rng)
    if sampler == "gibbs":
        drawn = GibbsChain(cells, joint.prior, start, rng).advance(100_000, False)
    else:
        drawn = CollapsedChain(cells, joint.prior, [start], np.ones(1), rng).advance(4000, False)
    direct = map(np.array, zip(*(joint.draw_prior(rng) for _ in range(6000)), strict=True))

    def features(weight, normals, concentration):
        heaviest = normals[np.arange(len(weight)), weight.argmax(axis=1)]
        columns = [weight, concentration, weight.max(axis=1), np.abs(heaviest[:, :, -1])]
        return np.column_stack(columns).T[:, None] ** 0.3

    ours, theirs = (
        features(drawn["weight"], drawn["normals"], drawn["concentration"]),
        features(*direct),
    )
    error = np.hypot(monte_carlo_error(ours), monte_carlo_error(theirs))
    z = (ours.mean(axis=(1, 2)) - theirs.mean(axis=(1, 2))) / error
    assert np.abs(z).max() < bonferroni_limit(len(z))


def test_scale_for_rate_is_caught():
    joint = MODELS["finite"]
    wrong = Joint(joint.prior._replace(scale=1 / joint.prior.scale))
    functions = joint.functions(wrong.gibbs_step(sweeps=30))
    assert geweke(*functions, draws=600, seed=1) > 1
    assert sbc(*functions, replications=50, draws=7, seed=1) > 1


@slow
@pytest.mark.parametrize(
    ("module", "right", "wrong", "model"),
    [
        ("moves", "return math.log(weight[one] * weight[other] / before)", "return 0.0", "finite"),
        ("proposals", "to_merge / to_split", "to_split / to_merge", "learned"),
        ("gibbs", "prior.shape[k] + 0.5 * count", "prior.shape[k] + count", "finite"),
    ],
)
def test_a_planted_error_is_caught(module, right, wrong, model):
    joint, advance = MODELS[model], planted(module, right, wrong)
    if module == "gibbs":
        step = joint.gibbs_step(sweeps=30, advance=advance)
    else:
        step = joint.collapsed_step(advance=advance)
    assert geweke(*joint.functions(step), draws=6000, seed=1) > 1
    assert sbc(*joint.functions(step), replications=1000, draws=7, seed=1) > 1


@slow
@pytest.mark.parametrize(
    "error",
    [
        None,
        ("moves", "2.0 * (size - axis) * amount", "0.0"),
        ("glide", "new * new * (old + least) / (old * old", "new * (old + least) / (old"),
    ],
)
def test_glides_alone_pass_unless_a_jacobian_is_missing(error):
    """In a whole draw, the many other moves would undo most of what one faulty glide does."""
    joint, advance = MODELS["finite"], planted(*error) if error else collapsed.advance
    functions = joint.functions(joint.collapsed_step(["glide"] * 30, advance))
    assert (geweke(*functions, draws=6000, seed=1) > 1) == bool(error)
    assert (sbc(*functions, replications=1000, draws=7, seed=1) > 1) == bool(error)
