#include "HalideRuntime.h"

enum { COPY, OVERRUN, UNDERRUN, WRITE_INPUT, CRASH, HANG, FAIL_LATER, HEAP_OVERRUN, USE_R16, BIG_STACK, PRINT, SPIN = 100 };

#ifdef __hexagon__
static int miscompiled_task(void *context, int index, uint8_t *closure) {
    __asm__ volatile("memw(r16+#-128) = r0");
    return 0;
}
#endif

int misbehave(halide_buffer_t *input, int mode, halide_buffer_t *output) {
    static int calls;
    if (!input->host) input->dim[0] = output->dim[0];
    if (!input->host || !output->host) return 0;
    int size = output->dim[0].extent;
    for (int i = 0; i < size; i++) output->host[i] = input->host[i];
    if (mode == OVERRUN) output->host[size] = 1;
    if (mode == UNDERRUN) output->host[-3] = 1;
    if (mode == WRITE_INPUT) input->host[1] ^= 1;
    if (mode == CRASH || mode == PRINT) halide_print(NULL, "so far so good\n");
    if (mode == CRASH) *(volatile int *)8 = 1;
    if (mode == HANG) for (;;) __asm__ volatile("");
    if (mode == FAIL_LATER && ++calls == 4) return halide_error(NULL, "worn out"), -7;
    if (mode == HEAP_OVERRUN) {
        volatile uint8_t *block = halide_malloc(NULL, 64);
        block[64] = 1;
        halide_free(NULL, (void *)block);
    }
    if (mode == BIG_STACK) {
        volatile uint8_t *room = __builtin_alloca(mode * 40000);
        room[0] = 1;
    }
#ifdef __hexagon__
    if (mode == USE_R16) halide_do_par_for(NULL, miscompiled_task, 0, 1, NULL);
    // (mode - SPIN) * 2^16 turns of a one-packet loop.
    for (int i = SPIN; i < mode; i++) __asm__ volatile("loop0(1f, %0)\n.p2align 2\n1: { nop; nop }:endloop0" : : "r"(1 << 16) : "lc0", "sa0");
#endif
    return 0;
}
