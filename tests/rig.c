/* A duct round an exported controller, on the emulated Cortex-M4. rig.h has the sound and the paths.
 *
 * With PERIOD, the samples come from a real timer interrupt, every so many ticks, and the main loop does the rest.
 * It writes the error, and each interrupt's instructions, to "results". */
#include <stdio.h>

#include "controller.h"
#include "rig.h"

#define SYSTEM_TIMER ((volatile uint32_t *)0xE000E010)
#define COUNTER ((volatile uint32_t *)0x40000000)
#define LENGTH(array) ((int)(sizeof array / sizeof array[0]))
enum { TICK = 40 /* instructions */, SAMPLES = LENGTH(x), TAPS = LENGTH(before) };

static controller_state state;
static float sent[TAPS + SAMPLES], results[3][SAMPLES];
static volatile int n;

void timer_interrupt(void)
{
    if (n == SAMPLES) return;
    const float *path = n < SAMPLES / 2 ? before : after;
    controller_inputs in = {.x = x[n], .e = d[n]};
    controller_outputs out;
    uint32_t start = COUNTER[1];
    controller_output(&state, &in, &out);
    uint32_t spent = start - COUNTER[1];
    sent[TAPS + n] = out.y;
    for (int k = 0; k < TAPS; k++) in.e -= path[k] * sent[TAPS + n - k];
    start = COUNTER[1];
    controller_update(&state, &in);
    results[1][n] = TICK * (float)(spent + start - COUNTER[1]);
    results[0][n] = in.e;
    n = n + 1;
}

int main(void)
{
    COUNTER[2] = COUNTER[1] = 0xFFFFFFFF, COUNTER[0] = 1;
    controller_init(&state);
    START;
#ifdef PERIOD
    SYSTEM_TIMER[1] = PERIOD, SYSTEM_TIMER[2] = 0, SYSTEM_TIMER[0] = 7;
    while (n < SAMPLES) MAIN_LOOP;
#else
    while (n < SAMPLES) {
        timer_interrupt();
        uint32_t start = COUNTER[1];
        MAIN_LOOP;
        results[2][n - 1] = TICK * (float)(start - COUNTER[1]);
    }
#endif
    FILE *file = fopen("results", "wb");
    fwrite(results, sizeof results, 1, file);
    printf("%u %lu", sizeof state, (unsigned long)OVERRUNS);
    return fclose(file);
}
