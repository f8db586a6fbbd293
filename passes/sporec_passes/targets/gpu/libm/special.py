"""erf, erfc and lgamma. The tables interpolate at Chebyshev's points, lowest power first."""

from fractions import Fraction
from math import factorial, inf

from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import math
from sporec_passes.targets.gpu.libm.angles import PI, sin_pi
from sporec_passes.targets.gpu.libm.floats import Pair, fma, horner, scaled
from sporec_passes.targets.gpu.libm.powers import exp_parts, precise_log

_TWO_OVER_ROOT_PI = Fraction("1.12837916709551257390")
_LOG_ROOT_TWO_PI = Fraction("0.91893853320467274178")

# erf(x) / x in x**2, for |x| <= 1
_ERF = [_TWO_OVER_ROOT_PI * (-1) ** n / (factorial(n) * (2 * n + 1)) for n in range(19)]
# (1 + 2 * x) * exp(x**2) * erfc(x) - 1 in (x - 4) / (x + 4), for 1 / 4 <= x <= 28
_ERFCX = (
    *(0.2329951186255525, -0.13962111684056253, 0.015379652102619856, 0.06809705425469462),
    *(-0.10103906603629875, 0.09373283499827123, -0.06633036581265074, 0.037167515538851795),
    *(-0.01619773404869901, 0.00503196996592736, -0.0007577733826170124, -1.9925664035228864e-4),
    *(1.5062223802444368e-4, -2.4399303331367526e-5, -1.122410765671469e-5, 5.709483270478249e-6),
    *(2.9863424161482596e-7, -8.238722033403516e-7, 6.778536125654683e-8, 1.0680200209539581e-7),
    *(-1.2491707286262622e-8, -1.0880835400223753e-8),
)
# lgamma(2 + t) / t, for |t| <= 1 / 2
_LGAMMA = (
    *(0.42278433509846713, 0.3224670334241132, -0.06735230105319814, 0.02058080842778457),
    *(-0.0073855510286681535, 0.002890510330738737, -0.0011927539120010226, 5.096695248853096e-4),
    *(-2.2315475074520367e-4, 9.945750909889392e-5, -4.4926351103833334e-5, 2.050726741605779e-5),
    *(-9.438458716242811e-6, 4.374374916915131e-6, -2.0449201467015115e-6, 9.578663334114758e-7),
    *(-4.303558760359961e-7, 2.0304806751615227e-7, -1.3412819758517287e-7, 6.379047507619774e-8),
)
# Stirling's series in 1 / x**2, and where it becomes accurate
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_FAR = 10


def _small_erf(x: Lanes) -> Lanes:
    return fma(x, horner(x * x, [_ERF[0] - 1, *_ERF[1:]]), x)


def _large_erfc(x: Lanes) -> Lanes:
    x = (x > 28).where(x.like(28), x)
    ratio = Pair.sum(horner((x - 4) / (x + 4), _ERFCX), 1) / Pair.sum(x + x, 1)
    mantissa, exponent = exp_parts(Pair.product(-x, x))
    return scaled((mantissa * ratio).high, exponent)


def erf(x: Lanes) -> Lanes:
    size = (abs(x) > 1).rarely(lambda: -_large_erfc(abs(x)) + 1, _small_erf(abs(x)))
    return size.apply(math.copysign, x)


def erfc(x: Lanes) -> Lanes:
    tail = _large_erfc(abs(x))
    return (abs(x) < 0.45).rarely(lambda: -_small_erf(x) + 1, (x < 0).where(-tail + 2, tail))


def _lgamma(x: Lanes) -> Pair:
    """Above -1 / 2. A small x is brought next to 2 by gamma(x + 1) = x * gamma(x)."""
    whole = x.apply(math.roundeven)
    t, is_far = x - whole, x > _FAR
    factors = (Pair.product(abs(t), t) + abs(t)).only_if(whole < 1, whole.equals(1).where(x, 1))
    for n in range(2, _FAR):
        factors *= (whole > n).where(t + n, 1)
    logarithm = precise_log(Pair.of(x).only_if(is_far, factors))
    near = Pair.of(t).horner(_LGAMMA, precise=2) * t + (-logarithm).only_if(whole < 2, logarithm)
    inverse = 1 / x
    series = inverse * horner(inverse * inverse, _STIRLING)
    far = Pair.sum(x, -0.5) * (logarithm + -1) + (_LOG_ROOT_TWO_PI - Fraction(1, 2)) + series
    return far.only_if(is_far, near)


def lgamma(x: Lanes) -> Lanes:
    """Of the absolute value. Far to the left, gamma(x) * gamma(-x) = -pi / (x * sin(pi * x))."""
    is_reflected, t = x.compare("le", -0.5), x - x.apply(math.roundeven)
    direct = _lgamma(is_reflected.where(-x, x))

    def reflected() -> Lanes:
        return -(direct + precise_log(Pair.product(sin_pi(abs(t)), -x) * (1 / PI))).high

    result = is_reflected.rarely(reflected, direct.high)
    is_pole = t.equals(0) & x.compare("le", 0)
    is_finite = (abs(result) < inf) & ~is_pole  # a pair that overflows is NaN
    return is_finite.where(result, x.equals(x).where(x.like(inf), x))
