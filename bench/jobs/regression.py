"""From a data frame to the coefficients of a linear model, with their standard errors."""

import numpy as np
import pandas as pd
import statsmodels.api as sm

from numkern import leastsq

TITLE = "Regression with standard errors, 327,000 rows and 32 columns"
PEER = "statsmodels"
TOLERANCE = 1e-8


def inputs():
    rng = np.random.default_rng(0)
    design = pd.DataFrame(rng.normal(size=(327_000, 32)) * rng.uniform(1, 50, 32) + rng.normal(0, 100, 32))
    return design, design @ rng.normal(size=32) + rng.normal(0, 100, len(design))


def ours(design, target):
    fit = leastsq.regress(design, target)
    return fit.params, fit.stderr


def peer(design, target):
    fit = sm.OLS(target, np.c_[np.ones(len(design)), design], hasconst=True).fit()
    return np.asarray(fit.params), np.asarray(fit.bse)
