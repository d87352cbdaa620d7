// Memory for pipelines. The firmware's allocator is slow, and may have to ask the CPU for more, so a block that a
// pipeline frees is kept for the next one that needs as much.
#include "skel.h"

// Four sizes for each power of two, so that a block wastes at most a fifth.
enum { ALIGNMENT = 128, SMALLEST = 512, LARGEST = 1 << 30, SIZES = 4 * 30, VTCM_BLOCKS = 64 };
// Larger blocks than this are seldom a task's own.
enum { TASK_BYTES = 1 << 20, SPARE_BYTES = 32 << 20, GROWTH_BYTES = 16 << 20 };

typedef struct block {
    struct block *next;
    int size_index;
    _Alignas(ALIGNMENT) uint8_t start[];
} block;

static qurt_mutex mutex __attribute__((aligned(8)));
static block *idle[SIZES];
static uint16_t newly_made[SIZES];
static struct {
    void *start;
    unsigned size;
    bool is_idle;
} vtcm[VTCM_BLOCKS];
uint32_t firmware_allocations;

void memory_init(void) {
    qurt_mutex_init(&mutex);
    HAP_mem_set_grow_size(GROWTH_BYTES, UINT64_MAX);
}

static size_t size_at(int index) {
    return (size_t)(5 + index % 4) << (index / 4 - 2);
}

static int index_for(size_t size) {
    size_t last = (size < SMALLEST ? SMALLEST : size) - 1;
    int power = 31 - __builtin_clz(last);
    return 4 * power + (last >> (power - 2) & 3);
}

static block *make(int index) {
    firmware_allocations++;
    block *made = memalign(ALIGNMENT, sizeof(block) + size_at(index));
    if (made) made->size_index = index;
    return made;
}

static void keep(block *b) {
    b->next = idle[b->size_index];
    idle[b->size_index] = b;
}

static void free_idle_blocks(void) {
    for (int i = 0; i < SIZES; i++) {
        for (block *b; (b = idle[i]); free(b)) idle[i] = b->next;
    }
}

void *memory_allocate(size_t size) {
    if (size > LARGEST) return NULL;
    int index = index_for(size);
    qurt_mutex_lock(&mutex);
    block *found = idle[index];
    if (found) {
        idle[index] = found->next;
    } else if ((found = make(index))) {
        newly_made[index]++;
    } else {
        free_idle_blocks();
        found = make(index);
    }
    qurt_mutex_unlock(&mutex);
    return found ? found->start : NULL;
}

void memory_release(void *start) {
    if (!start) return;
    qurt_mutex_lock(&mutex);
    keep((block *)start - 1);
    qurt_mutex_unlock(&mutex);
}

// In a first call one thread may run every task before the others have started. Later they all need such blocks.
void memory_prepare_for(int threads) {
    qurt_mutex_lock(&mutex);
    size_t room = SPARE_BYTES;
    for (int i = index_for(0); i <= index_for(TASK_BYTES); i++) {
        block *spare;
        for (int n = newly_made[i] * (threads - 1); n > 0 && size_at(i) <= room && (spare = make(i)); n--) {
            keep(spare);
            room -= size_at(i);
        }
        newly_made[i] = 0;
    }
    qurt_mutex_unlock(&mutex);
}

void memory_give_back(void) {
    qurt_mutex_lock(&mutex);
    free_idle_blocks();
    qurt_mutex_unlock(&mutex);
}

static void release_idle_vtcm(void) {
    for (int i = 0; i < VTCM_BLOCKS; i++) {
        if (!vtcm[i].is_idle) continue;
        __real_HAP_release_VTCM(vtcm[i].start);
        vtcm[i].start = NULL;
        vtcm[i].is_idle = false;
    }
}

static void *request_vtcm(unsigned size) {
    for (int i = 0; i < VTCM_BLOCKS; i++) {
        if (!vtcm[i].is_idle || vtcm[i].size != size) continue;
        vtcm[i].is_idle = false;
        return vtcm[i].start;
    }
    firmware_allocations++;
    void *start = __real_HAP_request_VTCM(size, true);
    if (!start) {
        release_idle_vtcm();
        start = __real_HAP_request_VTCM(size, true);
    }
    int i = 0;
    while (i < VTCM_BLOCKS && vtcm[i].start) i++;
    if (i < VTCM_BLOCKS) vtcm[i].start = start, vtcm[i].size = size;
    return start;
}

// Halide always asks for a single page, which gather and scatter need.
void *vtcm_request(unsigned size, unsigned single_page) {
    if (!single_page) return __real_HAP_request_VTCM(size, single_page);
    qurt_mutex_lock(&mutex);
    void *start = request_vtcm(size);
    qurt_mutex_unlock(&mutex);
    return start;
}

int vtcm_release(void *start) {
    qurt_mutex_lock(&mutex);
    int i = 0;
    while (i < VTCM_BLOCKS && vtcm[i].start != start) i++;
    bool is_kept = start && i < VTCM_BLOCKS;
    if (is_kept) vtcm[i].is_idle = true;
    qurt_mutex_unlock(&mutex);
    return is_kept ? 0 : __real_HAP_release_VTCM(start);
}

__attribute__((weak, alias("vtcm_request"))) void *__wrap_HAP_request_VTCM(unsigned size, unsigned single_page);
__attribute__((weak, alias("vtcm_release"))) int __wrap_HAP_release_VTCM(void *start);

void vtcm_give_back(void) {
    qurt_mutex_lock(&mutex);
    release_idle_vtcm();
    qurt_mutex_unlock(&mutex);
}
