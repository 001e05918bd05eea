/* FIR at 4000 Hz, in float64.
 *
 * Each sample, call controller_output and then controller_update.
 * Written by Antiphase. A new export replaces this file. */
#ifndef CONTROLLER_H
#define CONTROLLER_H

#include <stdbool.h>
#include <stdint.h>

#define CONTROLLER_SAMPLE_RATE_HZ 4000

/* One sample. controller_output reads x. */
typedef struct {
    double x;
} controller_inputs;

typedef struct {
    double y;
} controller_outputs;

/* The other types are here so that the state can be allocated. Only the functions change them. */

/* Direct: window holds reach old samples of each input and then the present block, oldest first. */
typedef struct {
    double y[1]; /* 1 x 1 */
    double window[131]; /* 1 x 1 x 131 */
    int32_t position;
} controller_Direct;

/* FIR: A filter with a finite impulse response: y(n) = Σ response[k] x(n - k). */
typedef struct {
    controller_Direct convolver;
} controller_y;

/* All that changes. It holds no pointers. */
typedef struct {
    struct {
        controller_y y;
    } blocks;
    struct {
        double y;
    } wires;
} controller_state;

#ifdef __cplusplus
extern "C" {
#endif

/* Call once, before the first sample. */
void controller_init(controller_state *c);

/* Computes the outputs, and nothing that they do not wait for. */
void controller_output(controller_state *c, const controller_inputs *in, controller_outputs *out);

/* Does the rest of the sample's work. */
void controller_update(controller_state *c, const controller_inputs *in);

#ifdef __cplusplus
}
#endif

#endif
