/* Written by Antiphase. A new export replaces this file. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

const double controller_Direct_head[3] = {
    -0.125, 0.25, 0.5
};
