#include "runner.h"

typedef struct {
    uint32_t size;
    char text[REPORT_BYTES - sizeof(uint32_t)];
} report;

static report *current;

void report_open(uint8_t *arena) {
    current = (report *)arena;
}

const char *report_contents(size_t *size) {
    *size = current->size < sizeof current->text ? current->size : sizeof current->text;
    return current->text;
}

// Threads may report at once, so a line claims its room before it is written.
static void append(const char *key, const char *value, size_t value_size) {
    size_t key_size = strlen(key), size = key_size + value_size + 2;
    size_t start = __atomic_fetch_add(&current->size, size, __ATOMIC_RELAXED);
    if (start + size > sizeof current->text) return;
    char *to = current->text + start;
    memcpy(to, key, key_size);
    to += key_size;
    *to++ = ' ';
    for (size_t i = 0; i < value_size; i++) *to++ = value[i] == '\n' ? '\r' : value[i];
    *to = '\n';
}

void report_text(const char *key, const char *text) {
    // Messages get half of the room, so that a chatty pipeline cannot crowd out its figures.
    size_t size = strlen(text);
    if (current && current->size + size < sizeof current->text / 2) append(key, text, size);
}

// In hexadecimal, which needs no 64-bit division.
void report_numbers(const char *key, int count, const int64_t *values) {
    char digits[count * 17 + 1], *end = digits + sizeof digits, *first = end;
    for (int i = count - 1; i >= 0; i--) {
        uint64_t value = values[i];
        do {
            *--first = "0123456789abcdef"[value & 15];
            value >>= 4;
        } while (value);
        if (i) *--first = ' ';
    }
    if (current) append(key, first, end - first);
}
