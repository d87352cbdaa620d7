// The functions that linking/arithmetic.py gives the DSP.
#pragma once

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define HUGE_VAL __builtin_huge_val()
#define M_E 2.71828182845904523536
#define M_LN2 0.69314718055994530942
#define M_PI 3.14159265358979323846
#define M_SQRT2 1.41421356237309504880

#define isfinite(x) __builtin_isfinite(x)
#define isinf(x) __builtin_isinf(x)
#define isnan(x) __builtin_isnan(x)
#define signbit(x) __builtin_signbit(x)

#define HEXRIG_OF_ONE(name) double name(double); float name##f(float);
#define HEXRIG_OF_TWO(name) double name(double, double); float name##f(float, float);
HEXRIG_OF_ONE(acos) HEXRIG_OF_ONE(acosh) HEXRIG_OF_ONE(asin) HEXRIG_OF_ONE(asinh) HEXRIG_OF_ONE(atan)
HEXRIG_OF_ONE(atanh) HEXRIG_OF_ONE(cbrt) HEXRIG_OF_ONE(ceil) HEXRIG_OF_ONE(cos) HEXRIG_OF_ONE(cosh) HEXRIG_OF_ONE(erf)
HEXRIG_OF_ONE(erfc) HEXRIG_OF_ONE(exp) HEXRIG_OF_ONE(exp2) HEXRIG_OF_ONE(expm1) HEXRIG_OF_ONE(fabs) HEXRIG_OF_ONE(floor)
HEXRIG_OF_ONE(log) HEXRIG_OF_ONE(log10) HEXRIG_OF_ONE(log1p) HEXRIG_OF_ONE(log2) HEXRIG_OF_ONE(nearbyint)
HEXRIG_OF_ONE(rint) HEXRIG_OF_ONE(round) HEXRIG_OF_ONE(sin) HEXRIG_OF_ONE(sinh) HEXRIG_OF_ONE(sqrt) HEXRIG_OF_ONE(tan)
HEXRIG_OF_ONE(tanh) HEXRIG_OF_ONE(trunc)
HEXRIG_OF_TWO(atan2) HEXRIG_OF_TWO(copysign) HEXRIG_OF_TWO(fmax) HEXRIG_OF_TWO(fmin) HEXRIG_OF_TWO(fmod)
HEXRIG_OF_TWO(hypot) HEXRIG_OF_TWO(pow)
#undef HEXRIG_OF_ONE
#undef HEXRIG_OF_TWO

double fma(double, double, double), ldexp(double, int);
float fmaf(float, float, float), ldexpf(float, int);
