"""scikit-learn regressors whose models have the same bits on every CPU and thread count.

>>> from numkern.estimators import MARS
>>> x = [[float(i)] for i in range(40)]
>>> model = MARS(min_span=1).fit(x, [abs(i - 20) for i in range(40)])
>>> model.predict([[20.0], [45.0]]).round(9) + 0
array([ 0., 25.])
"""

from numkern._runtime.extras import extra

extra("sklearn", "sklearn")

from numkern.estimators.mars import MARS  # noqa: E402
from numkern.estimators.ridge import StreamingRidge  # noqa: E402
from numkern.estimators.ridge_cv import StreamingRidgeCV  # noqa: E402

__all__ = ["MARS", "StreamingRidge", "StreamingRidgeCV"]
