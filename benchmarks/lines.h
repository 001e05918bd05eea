/* Delay lines as doubled ring buffers, and their inner product. */
static inline double dot(const double *restrict a, const double *restrict b, long n) {
    double total = 0;
    for (long k = 0; k < n; k++) total += a[k] * b[k];
    return total;
}

static inline const double *push(double *line, long length, long *position, double value) {
    *position = (*position ? *position : length) - 1;
    line[*position] = line[*position + length] = value;
    return line + *position;
}
