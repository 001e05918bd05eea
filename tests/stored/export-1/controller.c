/* Written by Antiphase. A new export replaces this file. */
#include "controller.h"

#include <math.h>
#include <string.h>

/* Other numbers below were computed from these. To change one, change the design and export it again. */
#define K_DIRECT_REACH 3
#define K_DIRECT_BLOCK 128

extern const double controller_Direct_head[3];

static void Direct_slide(controller_Direct *self)
{
    for (int32_t n = 0; n < K_DIRECT_REACH; n++) {
        self->window[n] = self->window[n + 128];
    }
    self->position = 0;
}

static void Direct_next_block(controller_Direct *self)
{
    Direct_slide(self);
}

/* One sample in. Gives the outputs as a vector. */
static double *Direct_push(controller_Direct *self, double x)
{
    int32_t position = self->position;
    int32_t now = position + 3;
    self->position = position + 1;
    self->window[now] = x;
    const double *past = self->window + (now - 2);
    double total = 0.0;
    for (int32_t i = 0; i < 2; i++) {
        total += controller_Direct_head[i] * past[i];
    }
    self->y[0] = total + 0.5 * x;
    if (position + 1 == K_DIRECT_BLOCK) {
        Direct_next_block(self);
    }
    return self->y;
}

/* y: FIR
 * A filter with a finite impulse response: y(n) = Σ response[k] x(n - k). */
static double y_output(controller_y *self, double x)
{
    double *convolver_push = Direct_push(&self->convolver, x);
    return convolver_push[0];
}

/* Computes the outputs, and nothing that they do not wait for. */
void controller_output(controller_state *c, const controller_inputs *in, controller_outputs *out)
{
    /* y: FIR */
    c->wires.y = y_output(&c->blocks.y, in->x);
    /* The outputs. */
    out->y = c->wires.y;
}

/* Does the rest of the sample's work. */
void controller_update(controller_state *c, const controller_inputs *in)
{
    (void)c;
    (void)in;
}

void controller_init(controller_state *c)
{
    memset(c, 0, sizeof *c);
}
