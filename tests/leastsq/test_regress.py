import pickle
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from numkern._runtime.digest import digest
from numkern.leastsq import NormalEquations, regress

NIST = Path(__file__).with_name("nist")


@pytest.fixture(scope="module")
def firms():
    """Grunfeld's investment data, which statsmodels ships."""
    return sm.datasets.grunfeld.load_pandas().data


@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3", "cluster"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
def test_agreement_with_statsmodels(firms, cov, intercept, weighted):
    design, weight = firms[["value", "capital", "year"]], 1 / firms.value if weighted else None
    fit = regress(design, firms.invest, intercept, weight, cov, firms.firm if cov == "cluster" else None)
    full = sm.add_constant(design) if intercept else design
    options = {"cov_kwds": {"groups": pd.factorize(firms.firm)[0]}} if cov == "cluster" else {}
    peer = sm.WLS(firms.invest, full, 1.0 if weight is None else weight).fit(
        cov_type=cov.replace("classical", "nonrobust"), use_t=True, **options
    )
    for found, expected in [
        (fit.params, peer.params),
        (fit.stderr, peer.bse),
        (fit.covariance, peer.cov_params()),
        (fit.pvalues, peer.pvalues),
        (fit.conf_int(0.9), peer.conf_int(0.1)),
        ([fit.r2, fit.adjusted_r2, fit.rss], [peer.rsquared, peer.rsquared_adj, peer.ssr]),
        ([fit.sigma**2, fit.df_resid, fit.rows], [peer.scale, peer.df_resid, peer.nobs]),
        (fit.predict(design[["year", "value", "capital"]]), peer.fittedvalues),
    ]:
        assert_allclose(found, expected, rtol=1e-7)
    if cov != "cluster":
        predicted = peer.get_prediction(full[:5], weights=np.ones(5))
        for observation in False, True:
            assert_allclose(
                fit.predict_interval(design[:5], 0.8, observation), predicted.conf_int(observation, 0.2)
            )


def certified(name):
    """The design, the target, and NIST's standard errors."""
    text = (NIST / f"{name}.dat").read_text()
    parameters = [
        line.split() for line in text.splitlines() if line.strip()[:2] in {f"B{j}" for j in range(10)}
    ]
    parameters = [row for row in parameters if len(row) == 3]
    data = np.loadtxt(text[text.rindex("Data:") :].splitlines()[1:])
    design = data[:, 1:] if data.shape[1] > 2 else data[:, 1:] ** np.arange(1, max(2, len(parameters)))
    return design, data[:, 0], np.array([float(row[2]) for row in parameters])


@pytest.mark.parametrize("name", [path.stem for path in sorted(NIST.glob("*.dat"))])
def test_the_certified_standard_errors_of_nist(name):
    design, target, expected = certified(name)
    stream = NormalEquations(design.shape[1], 1, intercept="NoInt" not in name)
    stream.accumulate(design, target)
    fit = regress(design, target, stream.intercept)
    assert fit.rank == len(expected)
    assert_allclose(
        fit.stderr, expected, rtol=1e-6 if name == "Filip" else 1e-9, atol=0 if expected.any() else 1e-12
    )
    assert digest([fit.params, fit.covariance]) == digest(
        [stream.regress().params, stream.regress().covariance]
    )


def test_robust_errors_of_an_ill_conditioned_design():
    design, target, _ = certified("Filip")
    with mpmath.workprec(400):
        x, y = mpmath.matrix(np.c_[np.ones(82), design].tolist()), mpmath.matrix(target.tolist())
        influence = (x.T * x) ** -1 * x.T
        scores = influence * mpmath.diag(list(y - x * (influence * y)))
        expected = [float(mpmath.norm(scores[j, :])) for j in range(11)]
    assert_allclose(regress(design, target, cov="HC0").stderr, expected, rtol=1e-5)


@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_what_the_data_do_not_identify_is_marked(rng, cov):
    x, dummies = rng.normal(size=(90, 2)), np.eye(3)[np.arange(90) % 3]
    design, target = np.c_[x, dummies, np.zeros(90), (x[:, 1] / 3).round(12)], rng.normal(size=90)
    fit, reduced = regress(design, target, cov=cov), regress(design[:, :4], target, cov=cov)
    assert fit.identified.tolist() == [False, True] + [False] * 6
    assert np.isnan(fit.stderr).tolist() == np.isnan(fit.covariance[1]).tolist() == (~fit.identified).tolist()
    assert (fit.rank, fit.stderr[1]) == (5, pytest.approx(reduced.stderr[1]))
    assert_allclose(fit.predict_interval(design), reduced.predict_interval(design[:, :4]))
    assert np.isnan(fit.predict_interval(np.ones((1, 7)))).all()
    assert "x1 *" in str(fit.summary())


def test_the_intercept_is_identified_unless_a_dependence_involves_it(rng):
    start, length = 1.7e9 + rng.integers(0, 10**6, 50), rng.integers(0, 999, 50)
    target = rng.normal(size=50)
    assert regress(np.c_[start, start + length, length], target).identified.tolist() == [True] + [False] * 3
    assert regress(np.c_[start, start + 60, length], target).identified.tolist() == [False] * 3 + [True]
    assert regress(np.c_[np.full(50, 7), length], target).identified.tolist() == [False, False, True]


def test_a_row_of_leverage_one_leaves_the_other_errors(rng):
    design, target = np.c_[rng.normal(size=40), np.arange(40) == 7], rng.normal(size=40)
    without = regress(np.delete(design[:, :1], 7, 0), np.delete(target, 7), cov="HC3")
    assert_allclose(regress(design, target, cov="HC3").stderr, [*without.stderr, np.nan])
    assert np.isnan(regress(design[6:9], target[6:9], cov="HC1").stderr).all()


@pytest.mark.parametrize("cov", ["classical", "HC1", "cluster"])
def test_incomplete_rows_are_dropped_or_refused(firms, cov):
    def fitted(frame, **options):
        cluster = frame.firm if cov == "cluster" else None
        return regress(frame[["value", "capital"]], frame.invest, True, frame.year, cov, cluster, **options)

    holed = firms.copy()
    holed.loc[:19, "value"] = holed.loc[50, "invest"] = holed.loc[70, "year"] = np.nan
    found, expected = fitted(holed, missing="drop"), fitted(holed.dropna())
    assert_allclose(
        [found.params, found.stderr, found.pvalues], [expected.params, expected.stderr, expected.pvalues]
    )
    assert found.rows == 198
    with pytest.raises(ValueError, match="row 0, column 0"):
        fitted(holed)


def test_several_targets_and_the_summary(firms):
    design = firms[["value", "year"]].rename(columns={"year": "<year>"})
    both = pickle.loads(pickle.dumps(regress(design, firms[["capital", "invest"]], cov="HC2")))
    one = regress(design, firms.invest, cov="HC2")
    assert_allclose(both.covariance[1], one.covariance)
    assert_allclose(
        both.predict_interval(design, observation=True)[:, 1], one.predict_interval(design, 0.95, True)
    )
    assert str(both.summary()).endswith(str(one.summary()).replace("squares", "squares of invest"))
    assert f"<td>&lt;year&gt;</td><td>{one.params[2]:.6g}</td>" in one.summary()._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "HC4"}, "cov must be one of"),
        ({"cov": "cluster"}, "go together"),
        ({"cluster": [1, 1, 2, 2]}, "go together"),
        ({"cov": "cluster", "cluster": [1, 1, 1, 1]}, "at least 2 clusters"),
        ({"cov": "cluster", "cluster": [1, 2]}, "cluster must have shape"),
        ({"cov": "cluster", "cluster": ["a", None, "b", "b"]}, "missing labels"),
        ({"missing": "skip"}, "missing must be"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        regress([[0], [1], [2], [3]], [1, 3, 4, 8], **options)


def test_a_pairwise_stream_refuses_errors_that_it_cannot_give(rng):
    stream, x = NormalEquations(1, 1, "pairwise"), rng.normal(size=(50, 1))
    stream.accumulate(x, x[:, 0] + 1e-9 * rng.normal(size=50))
    with pytest.raises(np.linalg.LinAlgError, match='summation="auto"'):
        stream.regress()


def test_one_predictor_may_be_a_series_or_a_vector(firms):
    expected = regress(firms[["value"]], firms.invest)
    for design in firms.value, firms.value.to_numpy(), firms.value.tolist():
        fit = regress(design, firms.invest)
        assert digest([fit.covariance, fit.predict(design)]) == digest(
            [expected.covariance, expected.predict(firms[["value"]])]
        )
    assert regress(firms.value, firms.invest).names == ("intercept", "value")
