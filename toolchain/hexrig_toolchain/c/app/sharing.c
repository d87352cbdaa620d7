// Memory that the DSP sees without a copy. A block that one library knows serves all in the process.
#include "app/library.h"

static bool remember(uint8_t *start, size_t size, bool is_borrowed) {
    process_state *process = hexrig_process();
    shared_block *block = malloc(sizeof *block);
    if (!block) return false;
    pthread_mutex_lock(&process->blocks_mutex);
    *block = (shared_block){process->blocks, start, size, is_borrowed};
    process->blocks = block;
    pthread_mutex_unlock(&process->blocks_mutex);
    return true;
}

// Gives the size of the block, or 0 where there is none.
static size_t forget(void *start, bool is_borrowed) {
    process_state *process = hexrig_process();
    pthread_mutex_lock(&process->blocks_mutex);
    shared_block **link = &process->blocks;
    while (*link && ((*link)->start != start || (*link)->is_borrowed != is_borrowed)) link = &(*link)->next;
    shared_block *block = *link;
    if (block) *link = block->next;
    pthread_mutex_unlock(&process->blocks_mutex);
    size_t size = block ? block->size : 0;
    free(block);
    return size;
}

void *hexrig_allocate(size_t size) {
    size_t padded = size <= INT32_MAX ? size + OVERREAD_BYTES : size;
    uint8_t *start = session_allocate(padded);
    if (!start) return hexrig_fail(0, "%s", hexrig_session_problem()), NULL;
    if (remember(start, padded, false)) return start;
    session_free(start);
    return hexrig_fail(0, "The CPU is out of memory."), NULL;
}

void hexrig_free(void *start) {
    // The block may be from another library, and this one not yet used.
    if (forget(start, false) && session_load_library()) session_free(start);
}

int hexrig_share(void *start, size_t size, int file) {
    if (!start || !size || size > INT32_MAX || file < 0) {
        return hexrig_fail(halide_error_code_generic_error,
                           "Sharing a dma-buf takes its mapping's address, a size below 2 GiB and its descriptor.");
    }
    if (!session_share(start, size, file)) return hexrig_fail(NO_DSP, "%s", hexrig_session_problem());
    if (remember(start, size, true)) return 0;
    session_share(start, size, -1);
    return hexrig_fail(halide_error_code_out_of_memory, "The CPU is out of memory.");
}

void hexrig_unshare(void *start) {
    size_t size = forget(start, true);
    if (size) session_share(start, size, -1);
}

bool hexrig_widen_if_shared(remote_arg *memory) {
    process_state *process = hexrig_process();
    uint8_t *first = memory->data, *end = first + memory->size;
    pthread_mutex_lock(&process->blocks_mutex);
    const shared_block *block = process->blocks;
    while (block && (first < block->start || end > block->start + block->size)) block = block->next;
    if (block) {
        first = first - block->start > OVERREAD_BYTES ? first - OVERREAD_BYTES : block->start;
        end = block->start + block->size - end > OVERREAD_BYTES ? end + OVERREAD_BYTES : block->start + block->size;
        *memory = (remote_arg){{first, end - first}};
    }
    pthread_mutex_unlock(&process->blocks_mutex);
    return block;
}
