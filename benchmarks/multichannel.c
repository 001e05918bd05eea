/* Multichannel FxLMS with one reference, in direct form. Paths are laid out as (mic, speaker, tap). */
#include <stdlib.h>
#include "lines.h"

void multichannel(const double *x, double *e, long samples, const double *p, const double *s, long channels,
                  long length, long taps, double step) {
    long x_at = 0, *y_at = calloc(channels, sizeof(long)), *xf_at = calloc(channels * channels, sizeof(long));
    double *w = calloc(channels * taps, sizeof(double)), *x_line = calloc(2 * length, sizeof(double));
    double *y_lines = calloc(2 * length * channels, sizeof(double));
    double *xf_lines = calloc(2 * taps * channels * channels, sizeof(double));
    for (long n = 0; n < samples; n++, e += channels) {
        const double *xs = push(x_line, length, &x_at, x[n]);
        for (long m = 0; m < channels; m++) e[m] = dot(p + m * length, xs, length);
        for (long l = 0; l < channels; l++) {
            const double *ys = push(y_lines + 2 * length * l, length, y_at + l, dot(w + l * taps, xs, taps));
            for (long m = 0; m < channels; m++) e[m] -= dot(s + (m * channels + l) * length, ys, length);
        }
        for (long pair = 0; pair < channels * channels; pair++) {
            double *restrict own = w + pair % channels * taps, scale = step * e[pair / channels];
            const double *restrict xfs =
                push(xf_lines + 2 * taps * pair, taps, xf_at + pair, dot(s + pair * length, xs, length));
            for (long k = 0; k < taps; k++) own[k] += scale * xfs[k];
        }
    }
    free(y_at), free(xf_at), free(w), free(x_line), free(y_lines), free(xf_lines);
}
