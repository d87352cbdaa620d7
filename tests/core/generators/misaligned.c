// Each way reads a word `offset` bytes into its input, so only a multiple of 4 would run on a real core.
#include "HalideRuntime.h"

int untyped(const uint8_t *address);
__asm__(".text\n .globl untyped\n untyped: { r0 = memw(r0+#0); jumpr r31 }");

int read_word(halide_buffer_t *input, int32_t way, int32_t offset, halide_buffer_t *output) {
    const uint8_t *start = input->host;
    int word = 0;
    if (way == 0) word = *(const int *)(start + offset);
    if (way == 1) __asm__("%0 = memw(%1+%2<<#1)" : "=r"(word) : "r"(start), "r"(offset / 2));
    if (way == 2) word = untyped(start + offset);
    // The second load is misaligned at every even offset, but happens at none.
    if (way == 3) {
        __asm__("{ p0 = cmp.gt(%2, #0); if (p0.new) %0 = memw(%1+#0) }\n if (!p0) %0 = memw(%3+#0)\n"
                "{ p1 = tstbit(%2, #0); if (p1.new) %0 = memw(%3+#0) }"
                : "=&r"(word)
                : "r"(start + offset), "r"(offset), "r"(start + offset + 1)
                : "p0", "p1");
    }
    if (way == 4) __asm__("p0 = tstbit(%2, #0)\n if (!p0) %0 = memw(%1+#0)" : "=r"(word) : "r"(start + offset), "r"(offset) : "p0");
    if (way == 5) word = *(const int *)(start + start[0]);
    for (int x = 0; x < output->dim[0].extent; x++) output->host[x] = word >> 8 * x;
    return 0;
}
