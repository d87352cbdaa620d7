// Kernels that others have timed on phones, written from their descriptions. Only their instructions matter here, so
// integer operations stand in for the float vectors that QEMU cannot run.
#include "HalideRuntime.h"

#define HVX(name, ...) __builtin_HEXAGON_V6_##name##_128B(__VA_ARGS__)
#define INLINE __attribute__((always_inline)) static inline
#define UNROLLED _Pragma("clang loop unroll(full)")
#define ROLLED _Pragma("clang loop unroll(disable) vectorize(disable)")
#define KERNEL(name) __attribute__((noinline)) static void name(const uint8_t *a, const uint8_t *b, uint8_t *out, int bytes)

typedef int vector __attribute__((vector_size(128), aligned(128)));
typedef int pair __attribute__((vector_size(256), aligned(128)));
typedef int loose __attribute__((vector_size(128), aligned(4)));  // read and written with vmemu
typedef int32_t loose_word __attribute__((aligned(1)));

// The compiler must not know these.
static volatile int constants[] = {0x80000000, 0x7fffffff, 12345, 678, 9, 3};
#define SPLAT(index) HVX(lvsplatw, constants[index])

// Set 1: XNNPACK's element-wise kernels. Each turn loads `count` vectors, computes them, and then stores them.

enum { ABS, NEGATE, COPYSIGN, COPYSIGN_CONSTANT };

INLINE void signs(const loose *a, const loose *b, loose *out, int bytes, int operation, int count) {
    vector sign = SPLAT(0), magnitude = SPLAT(1), constant = SPLAT(2);
    ROLLED for (; bytes >= 128 * count; bytes -= 128 * count, a += count, b += count, out += count) {
        vector values[4];
        UNROLLED for (int i = 0; i < count; i++) {
            values[i] = operation == NEGATE ? HVX(vxor, a[i], sign) : HVX(vand, a[i], magnitude);
            if (operation == COPYSIGN) values[i] = HVX(vor, values[i], HVX(vand, b[i], sign));
            if (operation == COPYSIGN_CONSTANT) values[i] = HVX(vor, values[i], constant);
        }
        UNROLLED for (int i = 0; i < count; i++) out[i] = values[i];
    }
}

#define SIGNS(name, operation, count) \
    KERNEL(name) { signs((const loose *)a, (const loose *)b, (loose *)out, bytes, operation, count); }
SIGNS(abs_128, ABS, 4)
SIGNS(negate_32, NEGATE, 1) SIGNS(negate_64, NEGATE, 2) SIGNS(negate_128, NEGATE, 4)
SIGNS(copysign_32, COPYSIGN, 1) SIGNS(copysign_64, COPYSIGN, 2) SIGNS(copysign_96, COPYSIGN, 3) SIGNS(copysign_128, COPYSIGN, 4)
SIGNS(copysign_constant_32, COPYSIGN_CONSTANT, 1) SIGNS(copysign_constant_64, COPYSIGN_CONSTANT, 2)
SIGNS(copysign_constant_96, COPYSIGN_CONSTANT, 3) SIGNS(copysign_constant_128, COPYSIGN_CONSTANT, 4)

// Adds bytes times a 32-bit multiplier to the sums of the even and the odd halfwords of both halves.
INLINE void add_scaled(vector sums[4], vector bytes, vector multiplier) {
    pair halfwords = HVX(vunpackb, bytes);
    vector halves[2] = {HVX(lo, halfwords), HVX(hi, halfwords)};
    UNROLLED for (int i = 0; i < 2; i++) {
        sums[2 * i] = HVX(vmpyiewh_acc, sums[2 * i], multiplier, halves[i]);
        sums[2 * i + 1] = HVX(vaddw, sums[2 * i + 1], HVX(vmpyiowh, multiplier, halves[i]));
    }
}

INLINE void quantised_add(const loose *a, const loose *b, loose *out, int bytes) {
    vector bias = SPLAT(0), first = SPLAT(1), second = SPLAT(2), zero = SPLAT(3), least = SPLAT(4), most = SPLAT(5);
    int shift = constants[4], rest = constants[5];
    ROLLED for (; bytes >= 128; bytes -= 128) {
        vector sums[4] = {bias, bias, bias, bias}, halves[2];
        add_scaled(sums, *a++, first);
        if (b) add_scaled(sums, *b++, second);
        UNROLLED for (int i = 0; i < 2; i++) {
            halves[i] = HVX(vaddh, zero, HVX(vasrh, HVX(vasrwhsat, sums[2 * i + 1], sums[2 * i], shift), rest));
        }
        *out++ = HVX(vminb, most, HVX(vmaxb, least, HVX(vpackhb_sat, halves[1], halves[0])));
    }
}

KERNEL(int8_add_constant) { quantised_add((const loose *)a, 0, (loose *)out, bytes); }
KERNEL(int8_add) {
    __builtin_assume(b != 0);
    quantised_add((const loose *)a, (const loose *)b, (loose *)out, bytes);
}

// Set 2: XNNPACK's scalar kernels, reductions over rows, and int8 matrix product.

INLINE void scalar_negate(const uint32_t *a, uint32_t *out, int bytes, int count) {
    ROLLED for (; bytes >= 4 * count; bytes -= 4 * count, a += count, out += count) {
        uint32_t values[4];
        UNROLLED for (int i = 0; i < count; i++) values[i] = a[i] ^ 0x80000000;
        UNROLLED for (int i = 0; i < count; i++) out[i] = values[i];
    }
}

INLINE void scalar_sum(const float *a, float *out, int bytes, int count) {
    float sums[4] = {0};
    ROLLED for (; bytes >= 4 * count; bytes -= 4 * count, a += count) {
        UNROLLED for (int i = 0; i < count; i++) sums[i] += a[i];
    }
    *out = sums[0] + sums[1] + sums[2] + sums[3];
}

KERNEL(scalar_negate_1) { scalar_negate((const uint32_t *)a, (uint32_t *)out, bytes, 1); }
KERNEL(scalar_negate_2) { scalar_negate((const uint32_t *)a, (uint32_t *)out, bytes, 2); }
KERNEL(scalar_negate_4) { scalar_negate((const uint32_t *)a, (uint32_t *)out, bytes, 4); }
KERNEL(scalar_sum_1) { scalar_sum((const float *)a, (float *)out, bytes, 1); }
KERNEL(scalar_sum_2) { scalar_sum((const float *)a, (float *)out, bytes, 2); }
KERNEL(scalar_sum_4) { scalar_sum((const float *)a, (float *)out, bytes, 4); }

// Each goes down all the rows of a few columns, and then takes the next columns.
KERNEL(scalar_column_maximum) {
    ROLLED for (int column = 0; bytes && column < 1024; column += 2) {
        int8_t most[2] = {-128, -128};
        ROLLED for (const int8_t *row = (const int8_t *)a + column; row < (const int8_t *)a + bytes; row += 2048) {
            UNROLLED for (int i = 0; i < 4; i++) most[i % 2] = __builtin_elementwise_max(most[i % 2], row[i / 2 * 1024 + i % 2]);
        }
        out[column] = most[0], out[column + 1] = most[1];
    }
}

KERNEL(scalar_column_sum) {
    ROLLED for (int column = 0; bytes && column < 1024; column += 4) {
        float sums[4] = {0};
        ROLLED for (const float *row = (const float *)a + column; row < (const float *)(a + bytes); row += 1024) {
            UNROLLED for (int i = 0; i < 4; i++) sums[i] += row[i];
        }
        UNROLLED for (int i = 0; i < 4; i++) ((float *)out)[column + i] = sums[i];
    }
}

INLINE void column_reduction(const loose *a, loose *out, int bytes, int row_vectors, int rows, int count) {
    ROLLED for (int column = 0; bytes && column < row_vectors; column += count) {
        vector sums[4] = {0};
        ROLLED for (const loose *row = a + column; row < a + bytes / 128; row += rows * row_vectors) {
            UNROLLED for (int i = 0; i < rows * count; i++) {
                sums[i % count] = HVX(vmaxb, sums[i % count], row[i / count * row_vectors + i % count]);
            }
        }
        UNROLLED for (int i = 0; i < count; i++) out[column + i] = sums[i];
    }
}

KERNEL(column_maximum) { column_reduction((const loose *)a, (loose *)out, bytes, 8, 2, 1); }
KERNEL(column_sum) { column_reduction((const loose *)a, (loose *)out, bytes, 32, 8, 4); }

enum { M = 49, N = 1280, K = 320, OTHER_BYTES = 6 << 20 };

// A tile reads four bytes of each of its rows as a word that may be unaligned, and spreads it over a vector.
INLINE void product_tile(const uint8_t *a, const vector *weights, uint8_t *out, int left, int rows, int vectors) {
    vector sums[10][4];
    UNROLLED for (int i = 0; i < rows * vectors; i++) sums[i / vectors][i % vectors] = weights[i % vectors];
    const uint8_t *row[10];
    UNROLLED for (int i = 0; i < rows; i++) row[i] = a + (i < left ? i : 0) * K;
    ROLLED for (int k = 0; k < K; k += 4) {
        weights += vectors;
        UNROLLED for (int i = 0; i < rows; i++) {
            vector four = HVX(lvsplatw, *(const loose_word *)(row[i] + k));
            UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = HVX(vrmpybv_acc, sums[i][j], four, weights[j]);
        }
    }
    weights += vectors;
    vector sign = SPLAT(0), half = SPLAT(1), zero = SPLAT(2), least = SPLAT(3), most = SPLAT(4);
    int shift = constants[5];
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < vectors; j++) {
            vector value = HVX(vasrw, sums[i][j], shift), rounding = HVX(vor, HVX(vand, value, sign), half);
            value = HVX(vaddw, HVX(vmpyewuh, value, weights[j]), rounding);
            sums[i][j] = HVX(vlsrw, HVX(vaslw, value, shift), shift);
        }
        vector low = HVX(vaddhsat, zero, HVX(vpackwh_sat, sums[i][vectors > 1], sums[i][0]));
        vector high = vectors > 2 ? HVX(vaddhsat, zero, HVX(vpackwh_sat, sums[i][vectors - 1], sums[i][2])) : low;
        *(loose *)(out + (i < left ? i : 0) * N) = HVX(vminb, most, HVX(vmaxb, least, HVX(vpackhb_sat, high, low)));
    }
}

// XNNPACK's benchmark takes fresh weights for each call, so this first reads enough to empty the caches.
INLINE void product(const uint8_t *a, const uint8_t *b, uint8_t *out, int bytes, int rows, int vectors) {
    for (int i = 0; i < OTHER_BYTES / 128; i++) (void)((const volatile vector *)(a + (1 << 20)))[i];
    // It waits here for those reads, and brings `a` into L1, as that benchmark does.
    for (int i = 0; i < M * K; i += 32) (void)((const volatile uint8_t *)a)[i];
    ROLLED for (int m = 0; bytes && m < M; m += rows) {
        ROLLED for (int n = 0; n < N; n += 32 * vectors) {
            product_tile(a + m * K, (const vector *)(b + n * (K + 8)), out + m * N + n, M - m, rows, vectors);
        }
    }
}

#define PRODUCT(rows, vectors) KERNEL(product_##rows##_##vectors) { product(a, b, out, bytes, rows, vectors); }
#define PRODUCTS(rows) PRODUCT(rows, 1) PRODUCT(rows, 2) PRODUCT(rows, 3) PRODUCT(rows, 4)
PRODUCTS(1) PRODUCTS(2) PRODUCTS(4) PRODUCTS(6)

// Set 3: TVM's loop, alone and cut in four.

KERNEL(dot_products) {
    ROLLED for (int i = 0; i < bytes / 128; i++) {
        ((vector *)out)[i] = HVX(vrmpyubv, ((const vector *)a)[i], ((const vector *)b)[i]);
    }
}

typedef struct {
    const uint8_t *a, *b;
    uint8_t *out;
    int bytes;
} quarters;

static int quarter(void *context, int index, uint8_t *closure) {
    quarters *all = (quarters *)closure;
    dot_products(all->a + index * all->bytes, all->b + index * all->bytes, all->out + index * all->bytes, all->bytes);
    return 0;
}

KERNEL(parallel_dot_products) {
    if (bytes) halide_do_par_for(0, quarter, 0, 4, (uint8_t *)&(quarters){a, b, out, bytes / 4});
}

// Set 4: onnxsim's int32 add.

INLINE void add_words(const vector *a, const vector *b, vector *out, int bytes, int ahead) {
    ROLLED for (int i = 0; i < bytes / 128; i++) {
        if (ahead) __builtin_HEXAGON_Y2_dcfetch((void *)(a + i + ahead)), __builtin_HEXAGON_Y2_dcfetch((void *)(b + i + ahead));
        out[i] = HVX(vaddw, a[i], b[i]);
    }
}

KERNEL(int32_add) { add_words((const vector *)a, (const vector *)b, (vector *)out, bytes, 0); }
KERNEL(int32_add_dcfetch) { add_words((const vector *)a, (const vector *)b, (vector *)out, bytes, 16); }

static void (*const kernels[])(const uint8_t *, const uint8_t *, uint8_t *, int) = {
    abs_128, negate_32, negate_64, negate_128, copysign_32, copysign_64, copysign_96, copysign_128,
    copysign_constant_32, copysign_constant_64, copysign_constant_96, copysign_constant_128, int8_add_constant, int8_add,
    scalar_negate_1, scalar_negate_2, scalar_negate_4, scalar_sum_1, scalar_sum_2, scalar_sum_4,
    scalar_column_maximum, scalar_column_sum, column_maximum, column_sum,
    product_1_1, product_1_2, product_1_3, product_1_4, product_2_1, product_2_2, product_2_3, product_2_4,
    product_4_1, product_4_2, product_4_3, product_4_4, product_6_1, product_6_2, product_6_3, product_6_4,
    dot_products, parallel_dot_products, int32_add, int32_add_dcfetch,
};

int published_kernel(halide_buffer_t *a, halide_buffer_t *b, int kernel, int bytes, halide_buffer_t *out) {
    if (a->host && b->host && out->host) {
        kernels[kernel](a->host, b->host, out->host, bytes);
    } else {
        a->dim[0].min = b->dim[0].min = 0;
        a->dim[0].extent = b->dim[0].extent = 1;
    }
    return 0;
}
