"""The window that ties an instant to the 16 cells of a grid around it, as polynomials.

It is Kaiser's, I₀(β √(1 − (d/8)²)) at a distance of d cells with β = 37.5, scaled to an area of 1. It serves
frequencies of up to a quarter turn per cell. `tests/spectral/window.py` derives the coefficients, and the
tests derive the limits below from them.
"""

import numpy as np

from numkern._compile.decorators import kernel
from numkern._simd.across import regroup
from numkern._simd.lanes import Lanes, Shape, fma, full
from numkern._simd.memory import load_whole
from numkern._simd.views import View

TAPS = 16
HALF = Shape(1, TAPS // 2)

#: The largest `correction`.
MOST_CORRECTION = 8.3
#: In units of 2⁻⁵³: how far a line can be off in exact arithmetic, the rounding of a `correction` relative
#: to it, and the rounding of an instant's `weights`, added up.
ALIASING, CORRECTION_ROUNDING, WEIGHTS_ROUNDING = 100.0, 6.0, 4.0

#: Row p has the coefficients of xᵖ for the first eight taps, on two lines.
WEIGHTS = np.fromstring(
    """
 1.2579094453674158e-11  6.4960127084489424e-08  1.2501750511515290e-05  5.0948271816420509e-04
 7.3825152578712618e-03  4.8072554728181692e-02  1.5899241520290908e-01  2.8503046536965593e-01
-1.5264157331701860e-10 -4.1457340739284987e-07 -5.4451808471368436e-05 -1.5983582983017345e-03
-1.6585200478457768e-02 -7.3083401806310094e-02 -1.4031794941653888e-01 -8.2543153047818174e-02
 8.4515667195662963e-10  1.2305450740365143e-06  1.0928100994617392e-04  2.2487728632821671e-03
 1.5708160084726999e-02  3.9377637747863271e-02  1.3465317355417597e-02 -7.0910400451459868e-02
-2.8394877358267848e-09 -2.2519124839248008e-06 -1.3313917537932350e-04 -1.8373188203290936e-03
-7.5821469182271112e-03 -4.2510218099534296e-03  2.3386040058491275e-02  2.2201735068571080e-02
 6.4930084554622872e-09  2.8367615883343545e-06  1.0881944136987458e-04  9.2751045666019771e-04
 1.4481456993466740e-03 -4.3281239114035149e-03 -6.6716524495337645e-03  8.5124575088898220e-03
-1.0740240479407995e-08 -2.5967633809165676e-06 -6.1806496724816970e-05 -2.6742918280569768e-04
 3.5090643995119993e-04  1.6666806162169861e-03 -1.5860513034762827e-03 -2.9109411107775427e-03
 1.3323619573257590e-08  1.7722997907351952e-06  2.4008230099147446e-05  1.8347641073148050e-05
-2.5789052927097431e-04  4.8210251997964529e-05  8.2152120596545376e-04 -6.5598242313393040e-04
-1.2666514639774059e-08 -9.0551744572747310e-07 -5.6485938299048234e-06  1.7548922623608669e-05
 3.9144827794463473e-05 -1.4330148746535172e-04  3.6860048887408264e-05  2.4806943394816387e-04
 9.3291581606497604e-09  3.3832347155970277e-07  2.7910160916326964e-07 -6.8744774666350335e-06
 9.9287103559948655e-06  1.8847175443257433e-05 -5.8921505653251530e-05  3.6393344249978867e-05
-5.3255046238735526e-09 -8.4774898270907623e-08  3.2580863131114727e-07  6.3508691060847948e-07
-4.4301792774051533e-06  6.2186075921637125e-06  2.4174460309680488e-06 -1.5451844481170192e-05
 2.3289837412356805e-09  9.3052441093083706e-09 -1.1903837456206139e-07  2.6698520539626563e-07
 1.9218122080461277e-07 -1.7447416784484086e-06  2.9361394439828870e-06 -1.5431628358058098e-06
-7.5351379746089310e-10  2.5844318269384040e-09  1.1890485602118729e-08 -8.5810191523804847e-08
 1.9192910313920510e-07 -1.2333688234544993e-07 -2.7842878059036974e-07  7.2777322841517576e-07
 1.5028649448142024e-10 -1.3177183861144909e-09  3.3075074827918229e-09  2.5476617255570139e-09
-3.3349602516479037e-08  8.5151403363615493e-08 -1.0713984971561629e-07  5.0645923279985815e-08
""",
    sep=" ",
).reshape(-1, HALF.width)
#: The reciprocal of the window's transform, by ascending powers of the squared frequency.
CORRECTION = np.fromstring(
    """
 9.9999999999999978e-01  3.2789896364012137e+01  5.5191358864365066e+02  6.3581657753814734e+03
 5.6398458059637967e+04  4.1085717319723807e+05  2.5603981555843465e+06  1.4039194349715861e+07
 6.9099268029126495e+07  3.1169254750886607e+08  1.2548230834764552e+09  5.6845459412595224e+09
 7.6829690028040371e+09  1.7014400691020761e+11 -5.0186268737214508e+11  3.1110380368131777e+12
""",
    sep=" ",
)


@kernel(inline=True)
def _every_other_power(coefficients: View, top: int, square: float) -> Lanes:
    total = load_whole(coefficients[top], HALF)
    for power in range(top - 2, -1, -2):
        total = fma(total, square, load_whole(coefficients[power], HALF))
    return total


@kernel(inline=True)
def _halves(coefficients: View, x: float, square: float) -> tuple[Lanes, Lanes]:
    """The window is symmetric, so the last taps are the first at −x, in reverse."""
    even = _every_other_power(coefficients, len(WEIGHTS) - 1, square)
    odd = _every_other_power(coefficients, len(WEIGHTS) - 2, square)
    return fma(odd, x, even), regroup(fma(-odd, x, even), HALF, HALF.width - 1, (0, -1))


@kernel(inline=True)
def weights(x: float, square: float) -> tuple[Lanes, Lanes]:
    """The first and the last eight taps, for an instant `x` cells from their middle, up to a half."""
    return _halves(WEIGHTS, x, square)


@kernel(inline=True)
def correction(frequency: Lanes) -> Lanes:
    """The factor that undoes the window's damping of a line at `frequency` turns per cell."""
    square, total = frequency * frequency, full(frequency.shape, CORRECTION[len(CORRECTION) - 1])
    for power in range(len(CORRECTION) - 2, -1, -1):
        total = fma(total, square, CORRECTION[power])
    return total
