// What the firmware gives a process: its heap, VTCM, and the buffers that the CPU shares.
#include "firmware.h"

enum { VTCM_ALIGNMENT = 2048, SMALLEST_PAGE = 4096, READ_WRITE = 3 };

uint32_t allocations;
static uint32_t vtcm_in_use;

void *counted_memalign(size_t alignment, size_t size) {
    __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);
    return memalign(alignment, size);
}

void *counted_malloc(size_t size) {
    return counted_memalign(16, size);
}

// This heap never has to grow.
int HAP_mem_set_grow_size(uint64_t least, uint64_t most) {
    return least > most ? ERROR_ON_DSP + ERROR_BAD_PARAMETER : 0;
}

// Pages are 4, 16, 64 or 256 KiB, and so on where VTCM is larger. A block's size is kept just before it.
void *HAP_request_VTCM(unsigned size, unsigned single_page) {
    if (size > box->model.vtcm_bytes) return NULL;
    uint32_t taken = single_page ? SMALLEST_PAGE : (size + VTCM_ALIGNMENT - 1) & -VTCM_ALIGNMENT;
    while (taken < size) taken *= 4;
    if (taken > box->model.vtcm_bytes) taken = box->model.vtcm_bytes;
    bool fits = __atomic_add_fetch(&vtcm_in_use, taken, __ATOMIC_SEQ_CST) <= box->model.vtcm_bytes;
    uint32_t *start = fits ? counted_memalign(VTCM_ALIGNMENT, VTCM_ALIGNMENT + taken) : NULL;
    if (start) return *start = taken, (uint8_t *)start + VTCM_ALIGNMENT;
    __atomic_sub_fetch(&vtcm_in_use, taken, __ATOMIC_SEQ_CST);
    return NULL;
}

int HAP_release_VTCM(void *block) {
    if (!block) return ERROR_ON_DSP + ERROR_BAD_PARAMETER;
    uint32_t *start = (uint32_t *)((uint8_t *)block - VTCM_ALIGNMENT);
    __atomic_sub_fetch(&vtcm_in_use, *start, __ATOMIC_SEQ_CST);
    free(start);
    return 0;
}

static bool is_mapped[WINDOW_BYTES / PAGE_BYTES];

void hide_shared_memory(void) {
    uint32_t kept = (sizeof *box + PAGE_BYTES - 1) / PAGE_BYTES;
    memset(is_mapped, true, kept);
    syscall(SYS_MPROTECT, (uint8_t *)box + kept * PAGE_BYTES, WINDOW_BYTES - kept * PAGE_BYTES, PROTECT_NONE);
}

// The DSP sees only memory that a call has brought. Generated code may read one vector beyond either end.
static void *map_buffer(uint32_t offset, uint32_t size) {
    uint32_t first = (offset - 128) / PAGE_BYTES, last = (offset + size + 127) / PAGE_BYTES, page = first;
    while (page <= last && is_mapped[page]) page++;
    if (page <= last) {
        syscall(SYS_MPROTECT, (uint8_t *)box + first * PAGE_BYTES, (last + 1 - first) * PAGE_BYTES, READ_WRITE);
        memset(is_mapped + first, true, last + 1 - first);
    }
    return (uint8_t *)box + offset;
}

static char *prepend(char *start, const char *text) {
    return memcpy(start - strlen(text), text, strlen(text));
}

static char *prepend_number(char *start, uint32_t number) {
    do *--start = '0' + number % 10;
    while (number /= 10);
    return start;
}

// As the kernel does, for one call. The CPU's process is this one's parent.
static void *map_file(int file, uint32_t offset, uint32_t size) {
    enum { SYS_GETPPID = 173, CURRENT_FOLDER = -100, OPEN_READ_WRITE = 2, SHARED = 1 };
    char text[40] = "";
    char *path = prepend(prepend_number(text + sizeof text - 1, file), "/fd/");
    path = prepend(prepend_number(path, syscall(SYS_GETPPID)), "/proc/");
    long opened = syscall(SYS_OPENAT, CURRENT_FOLDER, path, OPEN_READ_WRITE);
    long address = syscall(SYS_MMAP, 0, offset + size, READ_WRITE, SHARED, opened, 0);
    syscall(SYS_CLOSE, opened);
    if (address == -1) end_process("a registered buffer cannot be mapped; its file must be an open memfd\n");
    return (uint8_t *)address + offset;
}

static uint32_t buffer_count(const slot *call) {
    return REMOTE_INPUTS(call->word) + REMOTE_OUTPUTS(call->word);
}

void map_arguments(const slot *call, remote_arg *arguments) {
    for (uint32_t i = 0; i < buffer_count(call); i++) {
        uint32_t offset = call->buffers[i].offset, size = call->buffers[i].size;
        int file = call->buffers[i].file;
        arguments[i] = (remote_arg){{file == NO_FILE ? map_buffer(offset, size) : map_file(file, offset, size), size}};
    }
}

void unmap_files(const slot *call, const remote_arg *arguments) {
    for (uint32_t i = 0; i < buffer_count(call); i++) {
        uint32_t offset = call->buffers[i].offset, size = call->buffers[i].size;
        if (call->buffers[i].file != NO_FILE) syscall(SYS_MUNMAP, (uint8_t *)arguments[i].data - offset, offset + size);
    }
}
