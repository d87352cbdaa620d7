#include "guards.h"

enum { FENCE_BYTE = 0xc7, PAINT_BYTE = 0xd3, UNPAINTED_BYTES = 256 };

static uint64_t repeated(int byte) {
    return 0x0101010101010101ull * (uint8_t)byte;
}

// All of these go a word at a time: under an emulator they would otherwise outlast the pipeline.
void fill(uint8_t *start, size_t size, int byte) {
    uint64_t word = repeated(byte), *words = (uint64_t *)start;
#pragma clang loop unroll_count(8)
    for (size_t i = 0; i < size / 8; i++) words[i] = word;
}

// How many of the buffer's cells have `byte` in each of their bytes.
int64_t count_cells(const job_argument *argument, const uint8_t *arena, int byte) {
    uint64_t low_bits = argument->type_bits <= 8    ? 0x7f7f7f7f7f7f7f7full
                        : argument->type_bits == 16 ? 0x7fff7fff7fff7fffull
                        : argument->type_bits == 32 ? 0x7fffffff7fffffffull
                                                    : 0x7fffffffffffffffull;
    const uint64_t *words = (const uint64_t *)(arena + argument->offset), pattern = repeated(byte);
    size_t count = 0, size = argument->bytes / 8;
#pragma clang loop unroll_count(4)
    for (size_t i = 0; i < size; i++) {
        uint64_t difference = words[i] ^ pattern;
        count += __builtin_popcountll(~(((difference & low_bits) + low_bits) | difference | low_bits));
    }
    return count;
}

static uint64_t input_checksum(const job_argument *argument, const uint8_t *arena) {
    if (argument->kind != halide_argument_kind_input_buffer) return 0;
    const uint64_t *words = (const uint64_t *)(arena + argument->offset);
    uint64_t sum = 0, weighted = 0;
    size_t size = argument->bytes / 8;
#pragma clang loop unroll_count(8)
    for (size_t i = 0; i < size; i++) weighted += sum += words[i];
    return sum ^ (weighted << 1 | weighted >> 63);
}

uint64_t raise_guards(const job_argument *argument, uint8_t *arena) {
    fill(arena + argument->offset - FENCE_BYTES, FENCE_BYTES, FENCE_BYTE);
    fill(arena + argument->offset + argument->bytes, FENCE_BYTES, FENCE_BYTE);
    return input_checksum(argument, arena);
}

static void check_fence(int index, const uint8_t *buffer, int64_t start) {
    for (int64_t at = start; at < start + FENCE_BYTES; at += 8) {
        uint64_t difference = *(const uint64_t *)(buffer + at) ^ repeated(FENCE_BYTE);
        if (difference) return REPORT("stray", index, at + __builtin_ctzll(difference) / 8);
    }
}

void check_guards(int index, const job_argument *argument, const uint8_t *arena, uint64_t checksum) {
    check_fence(index, arena + argument->offset, -FENCE_BYTES);
    check_fence(index, arena + argument->offset, argument->bytes);
    if (input_checksum(argument, arena) != checksum) REPORT("input_changed", index);
}

// Both are called from the function that calls the pipeline, so all three frames start at one address.
static volatile uint64_t *stack_bottom(void *frame) {
    return (uint64_t *)(((uintptr_t)frame - port_stack_bytes) & ~(uintptr_t)7);
}

__attribute__((noinline)) void paint_stack(void) {
    volatile uint64_t *words = stack_bottom(__builtin_frame_address(0));
#pragma clang loop unroll_count(8)
    for (size_t i = (port_stack_bytes - UNPAINTED_BYTES) / 8; i > 0; i--) words[i - 1] = repeated(PAINT_BYTE);
}

__attribute__((noinline)) size_t measure_stack(void) {
    volatile uint64_t *words = stack_bottom(__builtin_frame_address(0));
    size_t untouched = 0;
    while (untouched < (port_stack_bytes - UNPAINTED_BYTES) / 8 && words[untouched] == repeated(PAINT_BYTE)) untouched++;
    return port_stack_bytes - untouched * 8;
}
