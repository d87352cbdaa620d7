#include "guards.h"

enum { PAGE_BYTES = 4096, UNPAINTED_BYTES = 256 };
static const uint64_t PAINT = 0xd3d3d3d3d3d3d3d3ull;

// A trial leaves it to the measured run, since a network's weights take long to read.
static uint64_t input_checksum(const job *work, const job_argument *argument, const uint8_t *arena) {
    if (argument->kind != halide_argument_kind_input_buffer || work->trial.order) return 0;
    const uint64_t *words = (const uint64_t *)(arena + argument->offset);
    uint64_t sum = 0, weighted = 0;
    size_t size = argument->bytes / 8;
#pragma clang loop unroll_count(32)
    for (size_t i = 0; i < size; i++) weighted += sum += words[i];
    return sum ^ (weighted << 1 | weighted >> 63);
}

static int64_t fence_after(const job *work, const job_argument *argument) {
    return work->fence_bytes + (-argument->bytes & (PAGE_BYTES - 1));
}

uint64_t raise_guards(const job *work, int index, uint8_t *arena) {
    const job_argument *argument = &work->arguments[index];
    fill(arena + argument->offset - work->fence_bytes, work->fence_bytes, &work->fence_poison);
    fill(arena + argument->offset + argument->bytes, fence_after(work, argument), &work->fence_poison);
    return input_checksum(work, argument, arena);
}

static void check_fence(int index, const uint8_t *buffer, int64_t start, size_t size, const pattern *poison) {
    const volatile uint64_t *words = (const uint64_t *)(buffer + start), *end = words + size / 8;
    const volatile uint64_t *other = first_other(words, end, poison);
    if (other == end) return;
    REPORT("stray", index, start + 8 * (other - words) + __builtin_ctzll(*other ^ pattern_at(poison, other)) / 8);
}

void check_guards(const job *work, int index, const uint8_t *arena, uint64_t checksum) {
    const job_argument *argument = &work->arguments[index];
    const uint8_t *buffer = arena + argument->offset;
    check_fence(index, buffer, -work->fence_bytes, work->fence_bytes, &work->fence_poison);
    check_fence(index, buffer, argument->bytes, fence_after(work, argument), &work->fence_poison);
    if (input_checksum(work, argument, arena) != checksum) REPORT("input_changed", index);
}

static volatile uint64_t *stack_bottom;

// It is called from the function that calls the pipeline, so both frames start at one address.
__attribute__((noinline)) void paint_stack(void) {
    volatile uint64_t *words = stack_bottom = (uint64_t *)(((uintptr_t)__builtin_frame_address(0) - port_stack_bytes) & -8);
#pragma clang loop unroll_count(32)
    for (size_t i = (port_stack_bytes - UNPAINTED_BYTES) / 8; i > 0; i--) words[i - 1] = PAINT;
}

__attribute__((noinline)) size_t measure_stack(void) {
    static const pattern painted = {{PAINT, PAINT, PAINT, PAINT}};
    const volatile uint64_t *end = stack_bottom + (port_stack_bytes - UNPAINTED_BYTES) / 8;
    return port_stack_bytes - (first_other(stack_bottom, end, &painted) - stack_bottom) * 8;
}
