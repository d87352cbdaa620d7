// Linking this also makes the runner watch every word.
#include "records.h"

#include <stdlib.h>

enum { PAGE_RECORDS = 256, BUCKETS = 1 << 14, MOST_REPORTS = 256 };

typedef struct page {
    struct page *next;
    uintptr_t space;
    uint64_t number;
    record records[PAGE_RECORDS];
} page;

const bool watches_every_word = true;

record *record_at(uintptr_t space, uint64_t index, bool make) {
    static page *buckets[BUCKETS];
    uint64_t number = index / PAGE_RECORDS;
    page **bucket = &buckets[(number + space) % BUCKETS], *found = *bucket;
    while (found && (found->number != number || found->space != space)) found = found->next;
    if (!found && make) {
        if (!(found = malloc(sizeof *found))) return report_no_room(), NULL;
        *found = (page){*bucket, space, number};
        *bucket = found;
    }
    return found ? &found->records[index % PAGE_RECORDS] : NULL;
}

void report_loop(const char *key, const running_loop *loop, const char *subject) {
    static struct {
        const void *key, *function, *subject;
    } reported[MOST_REPORTS];
    for (int i = 0; i < MOST_REPORTS; i++) {
        if (reported[i].key == key && reported[i].function == loop->function && reported[i].subject == subject) return;
        if (reported[i].function) continue;
        reported[i].key = key, reported[i].function = loop->function, reported[i].subject = subject;
        break;
    }
    REPORT(key, (uintptr_t)loop->function, (uintptr_t)trial_loop);
    if (subject) report_text("subject", subject);
}
