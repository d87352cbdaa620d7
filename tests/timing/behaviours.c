// Small kernels, each of which shows one rule of the model. `size` is a number of turns or of vectors.
#include "HalideRuntime.h"

#define KERNEL(name) static void name(uint8_t *data, int size)
#define LOOP(packets) \
    __asm__ volatile("loop0(1f, %1)\n .p2align 5\n 1:" packets ":endloop0" : "+r"(data) : "r"(size) : "r7", "lc0", "sa0")

void *HAP_request_VTCM(unsigned size, unsigned single_page);
int HAP_release_VTCM(void *block);

KERNEL(plain_operands) { LOOP("{ v1.w = vadd(v0.w, v0.w) }\n { v0.w = vadd(v1.w, v1.w) }"); }
KERNEL(accumulators) { LOOP("{ v0.w += vrmpy(v1.ub, r7.b) }\n { v0.w += vrmpy(v2.ub, r7.b) }"); }
KERNEL(early_operand) { LOOP("{ v1.w = vadd(v0.w, v0.w) }\n { v0.w = vasl(v1.w, r7) }"); }
KERNEL(forwarded_load) { LOOP("{ v1.w = vadd(v0.w, v0.w) }\n { v1.cur = vmem(%0+#0); v0.w = vasl(v1.w, r7) }"); }
KERNEL(reload) { LOOP("{ vmem(%0+#0) = v0 }\n { v0 = vmem(%0+#0) }"); }
KERNEL(other_load) { LOOP("{ vmem(%0+#0) = v0 }\n { v0 = vmem(%0+#1) }"); }

#define TWENTY_PACKETS ".rept 19\n { v0 = v1 }\n .endr\n { %0 = add(%0, #128); v0 = v1 }"
KERNEL(scalars) { LOOP("{ r7 = memw(%0+#0) }\n" TWENTY_PACKETS); }
KERNEL(scalars_dcfetch) { LOOP("{ r7 = memw(%0+#0); dcfetch(%0+#128) }\n" TWENTY_PACKETS); }
KERNEL(vectors) { LOOP("{ v0 = vmem(%0++#1) }"); }
KERNEL(slow_vectors) { LOOP("{ v2 = vmem(%0+#0) }\n" TWENTY_PACKETS); }
KERNEL(long_code) { LOOP(".rept 12000\n { v0 = v1 }\n .endr\n { v0 = v1 }"); }

static void l2fetch(uint8_t *start, int lines) {
    __builtin_HEXAGON_Y4_l2fetch(start, 128 << 16 | 128 << 8 | lines);
}

KERNEL(slow_vectors_l2fetch) {
    for (int i = 0; i < size; i += 32) {
        l2fetch(data + 128 * (i + 32), 32);
        slow_vectors(data + 128 * i, 32);
    }
}

KERNEL(hasty_l2fetch) {
    for (int i = 0; i < size; i += 128) l2fetch(data + 128 * i, 128);
}

KERNEL(in_vtcm) {
    uint8_t *block = HAP_request_VTCM(128 * size, 1);
    vectors(block, size);
    HAP_release_VTCM(block);
}

KERNEL(l2fetch_at) { l2fetch(size ? data + size : 0, 1); }
KERNEL(word_at) { (void)*(volatile int *)(data + size); }
KERNEL(word_if_positive) {
    __asm__ volatile("{ p0 = cmp.gt(%1, #0); if (p0.new) r7 = memw(%0+#0) }" : : "r"(data + 1), "r"(size) : "r7", "p0");
}

// It puts the recording copy of the code beyond the reach of a short jump.
static volatile char large[16 << 20];

// A jump table, a call through a pointer and a library's division must all be followed.
KERNEL(branches) {
    volatile int sum = 1 + large[size];
    for (int i = 0; i < size; i++) {
        switch (i % 7) {
        case 0: sum += 3; break;
        case 1: sum *= 5; break;
        case 2: sum /= i; break;
        case 3: sum ^= 9; break;
        case 4: sum = sum << 2; break;
        case 5: sum = -sum; break;
        }
    }
}

static int work(void *context, int index, uint8_t *data) {
    plain_operands(data, 50000);
    return 0;
}

static int nest(void *context, int index, uint8_t *data) {
    return halide_do_par_for(context, work, 0, 4, data);
}

// It reads 512 KiB of scratch four times: L2 holds one such block, and not one for each thread.
static int scratch(void *context, int index, uint8_t *data) {
    uint8_t *block = halide_malloc(context, 4096 * 128);
    for (int i = 0; i < 4; i++) vectors(block, 4096);
    halide_free(context, block);
    return 0;
}

KERNEL(tasks) { halide_do_par_for(0, work, 0, size, data); }
KERNEL(nested_tasks) { halide_do_par_for(0, nest, 0, size, data); }
KERNEL(scratch_tasks) { halide_do_par_for(0, scratch, 0, size, data); }

static void (*const kernels[])(uint8_t *, int) = {
    plain_operands, accumulators, early_operand, forwarded_load, reload, other_load, scalars, scalars_dcfetch, vectors,
    slow_vectors, long_code, slow_vectors_l2fetch, hasty_l2fetch, in_vtcm, l2fetch_at, word_at, word_if_positive,
    branches, tasks, nested_tasks, scratch_tasks,
};

int behave(int kernel, int size, halide_buffer_t *output) {
    if (output->host) kernels[kernel](output->host, size);
    return 0;
}
