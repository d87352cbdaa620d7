// Finds bytes that two tasks of one loop both change. Tasks that store equal values in one place do not count.
#include <stdlib.h>

#include "trial.h"

// The words that one loop may read in all. Later loops get fewer, so that a network of many layers stays quick.
enum { FIRST_BUDGET = 1 << 19, LOOPS_TO_HALVE_IT = 2 };
enum { FEWEST_GROUPS = 5, MOST_GROUPS = 251 };
// Every word of a region is watched where the budget allows, and always in a region of up to this many.
enum { SMALL_WORDS = 2048 };
enum { EXCUSED_WORDS = 1024, BATCH_WORDS = 16 };
enum { CAPTURED_WORDS = 64, MOST_PLACES = 128 };

typedef struct region {
    struct region *next;
    uint8_t *start;
    size_t size;
    uint32_t since;
} region;

typedef struct {
    const uint64_t *first;
    size_t count, step;
} sample;

typedef struct {
    uint64_t value, changed;  // `changed` has the top bit of each byte that a task has changed
} shadow;

// The first conflict between two neighbours among the addresses that a loop has captured. It stands for the others.
typedef struct {
    uintptr_t region, address, from, to;
} place;

struct watcher {
    size_t conflicts, roundings, sample_count, place_count;
    bool is_beyond_variables;  // whether any conflict lies outside those of the user's C
    uintptr_t captured[CAPTURED_WORDS];
    place places[MOST_PLACES];
    shadow *shadows;
    sample samples[];
};

static region *regions;
// Only a pipeline that starts threads of its own contends for it.
static bool locked;

static void lock(void) {
    while (__atomic_exchange_n(&locked, true, __ATOMIC_ACQUIRE)) {}
}

static void unlock(void) {
    __atomic_store_n(&locked, false, __ATOMIC_RELEASE);
}

bool watch(void *start, size_t size) {
    region *made = malloc(sizeof *made);
    if (!made) return false;
    lock();
    *made = (region){regions, start, size, task_clock};
    regions = made;
    unlock();
    return true;
}

size_t unwatch(void *start) {
    lock();
    region **link = &regions;
    while (*link && (*link)->start != start) link = &(*link)->next;
    region *found = *link;
    if (found) *link = found->next;
    unlock();
    size_t size = found ? found->size : 0;
    free(found);
    return size;
}

uint32_t watched_since(const void *address) {
    lock();
    const region *r = regions;
    while (r && (uintptr_t)address - (uintptr_t)r->start >= r->size) r = r->next;
    uint32_t since = r ? r->since : NEVER;
    unlock();
    return since;
}

void report_no_room(void) {
    static bool reported;
    if (!reported) report_text("failure", "The device has no room to watch the tasks for races.");
    reported = true;
}

static const void *excused[EXCUSED_WORDS];

static bool is_excused(const void *word) {
    for (int i = 0; i < EXCUSED_WORDS && excused[i]; i++) {
        if (excused[i] == word) return true;
    }
    return false;
}

void excuse(const void *word) {
    static unsigned count;
    if (!is_excused(word)) excused[count++ % EXCUSED_WORDS] = word;
}

static sample sample_of(const region *r, size_t step) {
    static bool reported;
    uintptr_t first = (uintptr_t)r->start & -8;
    size_t words = ((uintptr_t)r->start + r->size - first + 7) / 8;
    // An odd step comes to every column of rows whose length is a power of two.
    step = &watches_every_word ? 1 : (step < words / SMALL_WORDS ? step : words / SMALL_WORDS) | 1;
    if (step > 1 && !reported) REPORT("sampled", reported = true);
    return (sample){(const uint64_t *)first, (words + step - 1) / step, step};
}

watcher *watcher_open(int tasks, int *groups, const void *closure) {
    static size_t loops;
    size_t budget = FIRST_BUDGET / (LOOPS_TO_HALVE_IT + loops++) * LOOPS_TO_HALVE_IT, words = 1, count = 0, sampled = 0;
    lock();
    for (const region *r = regions; r; r = r->next) words += r->size / 8, count++;
    size_t looks = budget / words;
    looks = looks < FEWEST_GROUPS ? FEWEST_GROUPS : looks < MOST_GROUPS ? looks | 1 : MOST_GROUPS;
    *groups = looks < (size_t)tasks ? (int)looks : tasks;
    watcher *w = malloc(sizeof *w + count * sizeof(sample));
    if (w) {
        memset(w, 0, sizeof *w);
        // A closure is on the stack of the loop's caller, so there is more stack after a short one.
        if (closure) memcpy(w->captured, closure, sizeof w->captured);
        for (const region *r = regions; r; r = r->next) {
            sampled += (w->samples[w->sample_count++] = sample_of(r, 1 + words / (1 + budget / *groups))).count;
        }
    }
    unlock();
    if (!w || !(w->shadows = malloc((sampled + 1) * sizeof(shadow)))) return free(w), NULL;
    shadow *next = w->shadows;
    for (const sample *s = w->samples; s < w->samples + w->sample_count; s++) {
        const uint64_t *word = s->first;
        for (size_t left = s->count, step = s->step; left; left--, word += step) *next++ = (shadow){*word, 0};
    }
    return w;
}

static bool are_close_floats(uint32_t a, uint32_t b) {
    enum { EXPONENT = 0x7f800000, LAST_PLACES = 64 };
    return a == b || (a & EXPONENT && a - b + LAST_PLACES <= 2 * LAST_PLACES);
}

static void note_place(watcher *w, const sample *s, uintptr_t address) {
    for (const place *p = w->places; p < w->places + w->place_count; p++) {
        if (p->region == (uintptr_t)s->first && p->from <= address && address < p->to) return;
    }
    if (w->place_count == MOST_PLACES) return;
    place found = {(uintptr_t)s->first, address, 0, UINTPTR_MAX};
    for (const uintptr_t *word = w->captured; word < w->captured + CAPTURED_WORDS; word++) {
        if (found.from < *word && *word <= address) found.from = *word;
        if (address < *word && *word < found.to) found.to = *word;
    }
    w->places[w->place_count++] = found;
}

// Two copies of a loop's body may round the same float differently, where the tasks at an edge overlap.
__attribute__((noinline)) static void note_conflict(watcher *w, const sample *s, uintptr_t address, uint64_t a, uint64_t b) {
    bool as_floats = are_close_floats(a, b) && are_close_floats(a >> 32, b >> 32);
    *(as_floats ? &w->roundings : &w->conflicts) += 1;
    if (as_floats) return;
    note_place(w, s, address);
    w->is_beyond_variables |= !is_users_variable((const uint8_t *)address);
}

static void look_at_each(watcher *w, const sample *s, const uint64_t *word, shadow *known, size_t count) {
    for (size_t step = s->step; count; count--, word += step, known++) {
        uint64_t now = *word, changed = bytes_set(now ^ known->value), twice = changed & known->changed;
        if (twice && !is_excused(word)) {
            note_conflict(w, s, (uintptr_t)word + __builtin_ctzll(twice) / 8, known->value, now);
        }
        *known = (shadow){now, known->changed | changed};
    }
}

// Most words are as they were, and an emulator pays for each branch, so they are first compared in batches.
void watcher_look(watcher *w) {
    shadow *known = w->shadows;
    for (const sample *s = w->samples; s < w->samples + w->sample_count; s++) {
        const uint64_t *word = s->first;
        size_t left = s->count, step = s->step;
        for (; left >= BATCH_WORDS; left -= BATCH_WORDS, word += BATCH_WORDS * step, known += BATCH_WORDS) {
            uint64_t difference = 0;
#pragma clang loop unroll(full)
            for (int i = 0; i < BATCH_WORDS; i++) difference = in_order(difference | (word[i * step] ^ known[i].value));
            if (difference) look_at_each(w, s, word, known, BATCH_WORDS);
        }
        look_at_each(w, s, word, known, left);
        known += left;
    }
}

// hexrig/runs/races.py reads this. The address of one known function lets it undo the load address.
__attribute__((noinline)) static void report_race(const watcher *w, void *function) {
    int64_t row[2 + CAPTURED_WORDS + 2 * MOST_PLACES] = {(uintptr_t)function, (uintptr_t)trial_loop};
    int count = 2;
    for (int i = 0; i < CAPTURED_WORDS; i++) row[count++] = w->captured[i];
    for (size_t i = 0; i < w->place_count; i++) row[count++] = w->places[i].region, row[count++] = w->places[i].address;
    report_numbers("race", count, row);
}

// Rounding also moves a few results near zero by many places, so the majority decides.
bool watcher_close(watcher *w, void *function) {
    bool raced = w->conflicts && w->conflicts >= w->roundings;
    if (raced) report_race(w, function);
    if (raced && w->is_beyond_variables) REPORT("beyond_variables", 1);
    free(w->shadows);
    free(w);
    return raced;
}
