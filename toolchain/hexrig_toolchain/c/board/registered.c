// Memory that a program has mapped from a file of its own, and has registered. A memfd stands in for a dma-buf.
#include "driver.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct mapping {
    struct mapping *next;
    char *start;
    size_t size;
    int file;
} mapping;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static mapping *mappings;

void remote_register_buf(void *start, int size, int file) {
    pthread_mutex_lock(&mutex);
    mapping **link = &mappings, *changed;
    while (*link && (*link)->start != start) link = &(*link)->next;
    if (file == -1 && (changed = *link)) {
        *link = changed->next;
        free(changed);
    } else if (file != -1 && (changed = malloc(sizeof *changed))) {
        *changed = (mapping){mappings, start, size, file};
        mappings = changed;
    }
    pthread_mutex_unlock(&mutex);
}

int registered_file(const void *start, size_t size, uint32_t *offset) {
    pthread_mutex_lock(&mutex);
    const mapping *m = mappings;
    while (m && ((uintptr_t)start - (uintptr_t)m->start >= m->size || (const char *)start + size > m->start + m->size)) {
        m = m->next;
    }
    int file = m ? m->file : NO_FILE;
    if (m) *offset = (const char *)start - m->start;
    pthread_mutex_unlock(&mutex);
    return file;
}
