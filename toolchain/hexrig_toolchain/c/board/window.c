// rpcmem: one file in memory, which both processes map whole.
#include "driver.h"

#include <asm/unistd.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Clearing a small block is quicker than faulting its pages in again.
enum { PAGE = 4096, CLEAR_UP_TO = 1 << 20 };

typedef struct block {
    struct block *next;
    size_t start, end;
    bool is_forgotten;
} block;

int window_fd;
bool is_forked_copy;
static mailbox *mapped;
static block blocks = {NULL, 0, (sizeof(mailbox) + PAGE - 1) / PAGE * PAGE};  // in address order
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char folder[4000];

// At load time, since the program may change its folder later.
__attribute__((constructor)) static void find_folder(void) {
    Dl_info self;
    char path[4096];
    dladdr(find_folder, &self);
    snprintf(path, sizeof path, "%s", self.dli_fname);
    char *resolved = realpath(dirname(path), NULL);
    snprintf(folder, sizeof folder, "%s", resolved ? resolved : ".");
    free(resolved);
}

const char *beside_library(const char *name, char path[static 4096]) {
    snprintf(path, 4096, "%s/%s", folder, name);
    return path;
}

static void note_fork(void) {
    is_forked_copy = true;
}

static void map_window(void) {
    char path[4096];
    window_fd = syscall(__NR_memfd_create, "hexrig-dsp", (long)MFD_CLOEXEC);
    if (window_fd < 0 || ftruncate(window_fd, WINDOW_BYTES)) return;
    mailbox *box = mmap(NULL, WINDOW_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, window_fd, 0);
    int model = open(beside_library("board", path), O_RDONLY | O_CLOEXEC);
    if (box != MAP_FAILED && read(model, &box->model, sizeof box->model) == sizeof box->model) mapped = box;
    close(model);
    pthread_atfork(NULL, NULL, note_fork);
}

mailbox *window(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, map_window);
    return is_forked_copy ? NULL : mapped;
}

bool in_window(const void *start, size_t size) {
    size_t offset = (uintptr_t)start - (uintptr_t)mapped;
    return offset < WINDOW_BYTES && size <= WINDOW_BYTES - offset;
}

void system_log(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t used = strlen(mapped->system_log);
    vsnprintf(mapped->system_log + used, SYSTEM_LOG_BYTES - used, format, arguments);
    mapped->system_log_bytes = strlen(mapped->system_log);
    va_end(arguments);
}

const char *simulated_system_log(void) {
    if (is_forked_copy) return "A process that forks after it has used the DSP cannot use it in the child.";
    return window() ? mapped->system_log : "The simulated device cannot read its description or map its memory.";
}

void *rpcmem_alloc(int heap, uint32_t flags, int size) {
    if (size <= 0 || !window()) return NULL;
    size_t rounded = ((size_t)size + PAGE - 1) / PAGE * PAGE;
    pthread_mutex_lock(&mutex);
    block *before = &blocks;
    // The window's last page stays free, since generated code may read one vector past a buffer.
    while (before && (before->next ? before->next->start : WINDOW_BYTES - PAGE) - before->end < rounded)
        before = before->next;
    block *made = before ? malloc(sizeof *made) : NULL;
    if (made) {
        *made = (block){before->next, before->end, before->end + rounded};
        before->next = made;
    }
    pthread_mutex_unlock(&mutex);
    return made ? (char *)mapped + made->start : NULL;
}

// The vendor's library then knows none of its earlier buffers, and can neither share nor free them.
void rpcmem_init(void) {
    pthread_mutex_lock(&mutex);
    for (block *b = blocks.next; b; b = b->next) b->is_forgotten = true;
    pthread_mutex_unlock(&mutex);
}

static block *block_before(void *start) {
    block *before = &blocks;
    while (before->next && ((char *)mapped + before->next->start != start || before->next->is_forgotten)) before = before->next;
    return before;
}

int rpcmem_to_fd(void *start) {
    pthread_mutex_lock(&mutex);
    int file = block_before(start)->next ? window_fd : -1;
    pthread_mutex_unlock(&mutex);
    return file;
}

void rpcmem_free(void *start) {
    if (!start || !window()) return;
    pthread_mutex_lock(&mutex);
    block *before = block_before(start), *freed = before->next;
    if (freed) {
        size_t size = freed->end - freed->start;
        if (size <= CLEAR_UP_TO ||
            fallocate(window_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, freed->start, size)) {
            memset(start, 0, size);
        }
        before->next = freed->next;
        free(freed);
    }
    pthread_mutex_unlock(&mutex);
}
