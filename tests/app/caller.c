// An app that uses several exported libraries. Each word on its command line names one scene.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fastrpc/protocol.h"
#include "scratch.h"
#include "stray.h"
#include "strided.h"
#include "tally.h"

#define REQUIRE(condition) \
    do if (!(condition)) printf("line %d: %s\n", __LINE__, #condition), exit(1); while (0)
#define BUFFER(start, code, bits, ...)                                                         \
    (&(halide_buffer_t){.host = (uint8_t *)(start), .type = {halide_type_##code, bits, 1},     \
                        .dimensions = sizeof((halide_dimension_t[]){__VA_ARGS__}) / sizeof(halide_dimension_t), \
                        .dim = (halide_dimension_t[]){__VA_ARGS__}})

enum { WIDTH = 256, HEIGHT = 64, BYTES = WIDTH * HEIGHT };

// Every allocation of the process comes here, rpcmem's too.
static long allocations;
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return allocations++, __libc_realloc(block, size); }

static int filter(uint8_t *in, uint8_t *out) {
    return scratch(BUFFER(in, uint, 8, {0, WIDTH, 1}, {0, HEIGHT, WIDTH}),
                   BUFFER(out, uint, 8, {0, WIDTH, 1}, {0, HEIGHT, WIDTH}));
}

static void fill(uint8_t *in, int seed) {
    for (int i = 0; i < BYTES; i++) in[i] = i * 7 + i / WIDTH + seed;
}

static void check(const uint8_t *in, const uint8_t *out) {
    for (int i = 0; i < BYTES; i++) REQUIRE(out[i] == (uint8_t)(in[i] / 2 + 4 * (i / WIDTH % 16 * 900) + 6));
}

static void *filter_ordinary(void *seed) {
    uint8_t in[BYTES + 1], out[BYTES + 3];
    fill(in + 1, (intptr_t)seed);
    if (filter(in + 1, out + 3)) puts(scratch_last_error()), exit(1);
    check(in + 1, out + 3);
    return NULL;
}

static int read_at(int offset) {
    uint8_t in[256] = {5};
    uint32_t out[1];
    int status = stray(BUFFER(in, uint, 8, {0, 256, 1}), offset, 1, BUFFER(out, uint, 32, {0, 1, 1}));
    REQUIRE(status || out[0] == 25);
    return status;
}

static void call(void) {
    filter_ordinary(0);
}

// Planes in, interleaved and upside down out, with gaps in both.
static void strides(void) {
    uint16_t in[200];
    int32_t out[200], expected[200];
    for (int i = 0; i < 200; i++) in[i] = i % 11 ? i : 0, out[i] = expected[i] = -7;
    for (int c = 0; c < 3; c++) {
        for (int y = 0; y < 4; y++) {
            for (int x = 0; x < 5; x++) {
                int value = in[3 + 2 * x + 13 * y + 60 * c];
                if (value) expected[100 + 4 * x - 23 * y + c] = -(value + 60 + 9 + 3);
            }
        }
    }
    REQUIRE(!strided(BUFFER(in + 3, uint, 16, {-2, 5, 2}, {1, 4, 13}, {0, 3, 60}), true, 9ll << 32, 1.5,
                     BUFFER(out + 100, int, 32, {-2, 5, 4}, {1, 4, -23}, {0, 3, 1})));
    REQUIRE(!memcmp(out, expected, sizeof out));
}

// The page between two rows may be neither read nor written.
static void gaps(void) {
    uint8_t *pages = mmap(NULL, 3 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t *row = pages + (1 << 16) - WIDTH;
    mprotect(pages + (1 << 16), 1 << 16, PROT_NONE);
    row[(1 << 16) + WIDTH] = 20;
    halide_buffer_t *both = BUFFER(row, uint, 8, {0, WIDTH, 1}, {0, 2, (1 << 16) + WIDTH});
    REQUIRE(!scratch(both, both) && row[(1 << 16) + WIDTH] == (uint8_t)(10 + 4 * 900 + 6));
}

static void query(void) {
    int32_t out[1];
    halide_buffer_t *in = BUFFER(NULL, int, 8, {}, {}, {});
    REQUIRE(!strided(in, false, 0, 0, BUFFER(out, int, 32, {4, 7, 1}, {5, 8, 7}, {6, 9, 56})));
    REQUIRE(in->type.bits == 16 && in->dim[0].min == 4 && in->dim[2].extent == 9 && !in->host);
    const struct halide_filter_metadata_t *about = strided_metadata();
    REQUIRE(about->num_arguments == 5 && !strcmp(about->name, "strided") && !strcmp(about->arguments[2].name, "wide"));
    REQUIRE(about->arguments[1].scalar_estimate->u.b && *about->arguments[0].buffer_estimates[3] == 4);
}

static void mistakes(void) {
    static uint8_t cells[BYTES];
    halide_buffer_t *good = BUFFER(cells, uint, 8, {0, WIDTH, 1}, {0, HEIGHT, WIDTH});
    halide_buffer_t *wrong[] = {NULL, BUFFER(cells, uint, 8, {0, WIDTH, 1}), BUFFER(cells, int, 8, {0, WIDTH, 1}, {0, HEIGHT, WIDTH}),
                                BUFFER(cells, uint, 8, {0, WIDTH, 1}, {0, 2, WIDTH}),
                                BUFFER(cells, uint, 8, {0, INT32_MAX, 1}, {0, INT32_MAX, INT32_MIN})};
    for (int i = 0; i < 5; i++) {
        int status = scratch(wrong[i], good);
        printf("%d %s\n", status, scratch_last_error());
    }
    REQUIRE(scratch_set_power(99) && scratch_set_threads(0) && scratch_share(cells, BYTES, -1) && !scratch_allocate(-1));
}

// The CPU cannot have copied what it may not touch.
static void filter_unseen(uint8_t *in, uint8_t *out) {
    fill(in, 9);
    REQUIRE(!mprotect(in, BYTES, PROT_NONE) && !mprotect(out, BYTES, PROT_NONE));
    REQUIRE(!filter(in, out));
    mprotect(in, BYTES, PROT_READ | PROT_WRITE), mprotect(out, BYTES, PROT_READ | PROT_WRITE);
    check(in, out);
}

static void allocated(void) {
    uint8_t *in = scratch_allocate(BYTES), *out = stray_allocate(BYTES);
    filter_unseen(in, out);
    strided_free(in), scratch_free(out), scratch_free(NULL);
}

static void dma_buf(void) {
    int file = syscall(SYS_memfd_create, "frame", 0);
    REQUIRE(!ftruncate(file, 4 * BYTES));
    uint8_t *frame = mmap(NULL, 4 * BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    REQUIRE(!scratch_share(frame, 4 * BYTES, file));
    filter_unseen(frame + BYTES, frame + 3 * BYTES);
    scratch_unshare(frame);
    close(file);
    REQUIRE(!filter(frame + BYTES, frame));
    check(frame + BYTES, frame);
}

static void steady(void) {
    long at_start = allocations;
    call();
    long after_first = allocations;
    for (int i = 0; i < 10; i++) call();
    REQUIRE(at_start < after_first && allocations == after_first);
}

// The first and the last row of `cells` lie outside the buffer.
static void tally_rows(int rows) {
    int32_t cells[1002][3] = {};
    halide_buffer_t *out = BUFFER(cells[1], int, 32, {0, 3, 1}, {-7, rows, 3});
    REQUIRE(!tally(INT32_MAX, out));
    for (int i = 0; i < 3 * (rows + 2); i++) REQUIRE(cells[i / 3][i % 3] == (3 <= i && i < 3 * (rows + 1)));
    REQUIRE(tally(-7, out) == halide_error_code_requirement_failed && strstr(tally_last_error(), " -7"));
    REQUIRE(tally(rows - 8, out) == halide_error_code_requirement_failed);
}

static void tasks(void) {
    for (int *count = (int[]){4, 2, 7, 1, 3, 0}; *count; count++) {
        REQUIRE(!tally_set_threads(*count));
        for (int *rows = (int[]){1, 2, 5, 65, 1000, 0}; *rows; rows++) tally_rows(*rows);
    }
}

// The DSP has room for 128 threads, so it would run out if a session left its workers behind.
static void reopen(void) {
    REQUIRE(!tally_set_threads(16));
    for (int i = 0; i < 9; i++) tally_rows(2), tally_close();
}

static void crash(void) {
    REQUIRE(read_at(-1500000000) == stray_DSP_FAILED && strstr(stray_last_error(), "crashed"));
}

static void read_well(void) {
    REQUIRE(!read_at(0));
}

static void *work(void *seed) {
    for (int i = 0; i < 4; i++) filter_ordinary(seed), read_well(), strides();
    REQUIRE(!*stray_last_error());
    return NULL;
}

static void threads(void) {
    pthread_t workers[4];
    for (intptr_t i = 0; i < 4; i++) pthread_create(&workers[i], NULL, work, (void *)i);
    for (int i = 0; i < 4; i++) pthread_join(workers[i], NULL);
}

#define VENDOR(name) ((__typeof__(name) *)dlsym(dlopen("libcdsprpc.so", RTLD_NOW), #name))
static uint64_t own_handle;
static void *own_memory;

// With FastRPC's small default stack, and the skel that `hexrig exec` brings.
static void own_open(void) {
    REQUIRE(!VENDOR(remote_session_control)(SESSION_UNSIGNED, (int32_t[]){DOMAIN_CDSP, 1}, 8));
    REQUIRE(!VENDOR(remote_handle64_open)(SKEL_URI("libhalide_hexagon_remote_skel.so"), &own_handle));
    own_memory = VENDOR(rpcmem_alloc)(HEAP_SYSTEM, HEAP_CACHED, 100);
}

static void own_call(void) {
    skel_reply reply;
    remote_arg arguments[] = {{}, {{&reply, sizeof reply}}};
    REQUIRE(!VENDOR(remote_handle64_invoke)(own_handle, REMOTE_WORD(METHOD_PING, 1, 1), arguments));
    REQUIRE(VENDOR(rpcmem_to_fd)(own_memory) >= 0);
}

// Ends the DSP's process while no call is under way, as a restart does.
static void restart(void) {
    REQUIRE(!VENDOR(remote_session_control)(SESSION_RAISE_EXCEPTION, (int32_t[]){DOMAIN_CDSP}, 4));
    REQUIRE(read_at(0) == stray_DSP_FAILED);
}

static void no_variables(void) {
    unsetenv("DSP_LIBRARY_PATH"), setenv("ADSP_LIBRARY_PATH", "/the/app's", 1), chdir("/");
    REQUIRE(!scratch_open() && !getenv("DSP_LIBRARY_PATH") && !strcmp(getenv("ADSP_LIBRARY_PATH"), "/the/app's"));
}

static void no_dsp(void) {
    REQUIRE(read_at(0) == stray_NO_DSP);
    puts(stray_last_error());
}

static void turbo(void) { REQUIRE(!scratch_set_power(scratch_POWER_TURBO)); }
static void one_thread(void) { REQUIRE(!scratch_set_threads(1)); }
static void shut(void) { scratch_close(); }

#define SCENE(name) if (!strcmp(*word, #name)) name(), known = true;

int main(int count, char **words) {
    for (char **word = words + 1; *word; word++) {
        bool known = false;
        SCENE(call) SCENE(strides) SCENE(gaps) SCENE(query) SCENE(mistakes) SCENE(allocated) SCENE(dma_buf)
        SCENE(steady) SCENE(crash) SCENE(read_well) SCENE(threads) SCENE(own_open) SCENE(own_call) SCENE(restart)
        SCENE(no_variables) SCENE(no_dsp) SCENE(turbo) SCENE(one_thread) SCENE(shut) SCENE(tasks) SCENE(reopen)
        REQUIRE(known);
    }
}
