/* FxLMS as one would write it by hand: direct form, with doubled ring buffers. */
#include <stdlib.h>
#include "lines.h"

void fxlms(const double *x, double *e, long samples, const double *p, long p_taps, const double *s, long s_taps,
           long taps, double step) {
    long longest = taps > p_taps ? taps : p_taps, x_at = 0, y_at = 0, xf_at = 0;
    if (s_taps > longest) longest = s_taps;
    double *restrict w = calloc(taps, sizeof(double)), *x_line = calloc(2 * longest, sizeof(double));
    double *y_line = calloc(2 * s_taps, sizeof(double)), *xf_line = calloc(2 * taps, sizeof(double));
    for (long n = 0; n < samples; n++) {
        const double *xs = push(x_line, longest, &x_at, x[n]);
        const double *ys = push(y_line, s_taps, &y_at, dot(w, xs, taps));
        const double *restrict xfs = push(xf_line, taps, &xf_at, dot(s, xs, s_taps));
        double error = dot(p, xs, p_taps) - dot(s, ys, s_taps);
        for (long k = 0; k < taps; k++) w[k] += step * error * xfs[k];
        e[n] = error;
    }
    free(w), free(x_line), free(y_line), free(xf_line);
}
