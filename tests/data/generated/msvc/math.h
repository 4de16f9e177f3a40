/* What generated C takes from Microsoft's library, whose headers cannot be had here. */
#define INFINITY ((float)(1e300 * 1e300))
#define NAN (-(float)(INFINITY * 0.0f))
#define BOTH(name)         \
    double name(double x); \
    float name##f(float x);
BOTH(ceil)
BOTH(fabs) BOTH(floor) BOTH(rint) BOTH(sqrt) BOTH(trunc) double fma(double x, double y, double z);
float fmaf(float x, float y, float z);
