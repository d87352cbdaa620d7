// Exported libraries share one process on the DSP, and each other's buffers, so they must find each other.
// A symbol would not do: Android loads each library with its symbols hidden from the rest. So each has an ELF note
// that leads to a process_state, and all use that of the one that was loaded first.
#include "app/library.h"
#include "app/system.h"

#define NOTE_TYPE 1
#define SPELLED(number) #number
#define TEXT_OF(macro) SPELLED(macro)

typedef struct {
    uint32_t name_size, value_size, type;
    char name[8];
    int32_t distance;  // from here to the state
} note;

__attribute__((used)) process_state hexrig_own_state;
__asm__(".pushsection .note.hexrig, \"a\", @note\n.balign 4\n.long 7, 4, " TEXT_OF(NOTE_TYPE) "\n"
        ".asciz \"hexrig\"\n.balign 4\n.long hexrig_own_state - .\n.popsection");

static process_state *state = &hexrig_own_state;
char hexrig_folder[PATH_BYTES];

static size_t padded(size_t size) {
    return (size + 3) & ~(size_t)3;
}

static int look_for_state(loaded_object *object, size_t size, void *unused) {
    for (const loaded_segment *s = object->segments; s < object->segments + object->segment_count; s++) {
        if (s->type != SEGMENT_OF_NOTES || s->alignment != 4) continue;
        const uint8_t *at = (const uint8_t *)(object->base + s->address), *end = at + s->memory_size;
        while (at + sizeof(note) <= end) {
            const note *n = (const note *)at;
            if (n->type == NOTE_TYPE && n->name_size == 7 && !memcmp(n->name, "hexrig", 7)) {
                state = (process_state *)((uintptr_t)&n->distance + n->distance);
                return true;
            }
            at += offsetof(note, name) + padded(n->name_size) + padded(n->value_size);
        }
    }
    return false;
}

// At load time, since the app may change its current folder later.
__attribute__((constructor(101))) static void look_around(void) {
    dl_iterate_phdr(look_for_state, NULL);
    posix_location self;
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s", dladdr(look_around, &self) ? self.file : "");
    char *slash = strrchr(path, '/');
    if (slash) slash[1] = 0;
    if (!realpath(slash ? path : ".", hexrig_folder)) memcpy(hexrig_folder, path, sizeof path);
}

process_state *hexrig_process(void) {
    return state;
}

void hexrig_join_process(member *self) {
    pthread_mutex_lock(&state->opening_mutex);
    self->next = state->members;
    __atomic_store_n(&state->members, self, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&state->opening_mutex);
}

// FastRPC starts a new process on the DSP only once every handle to the dead one is closed.
void hexrig_close_dead_sessions(void) {
    for (member *m = __atomic_load_n(&state->members, __ATOMIC_SEQ_CST); m; m = m->next) m->close_if_dead();
}

// FastRPC reads its search path while it opens a skel. Afterwards the app gets its own values back.
bool hexrig_open_beside_library(void) {
    // The first replaces the second where it is set, and older devices read only the second.
    static const char *const NAMES[] = {"DSP_LIBRARY_PATH", "ADSP_LIBRARY_PATH"};
    static char path[3 * PATH_BYTES];
    char *before[2];
    pthread_mutex_lock(&state->opening_mutex);
    for (int i = 0; i < 2; i++) before[i] = getenv(NAMES[i]) ? strdup(getenv(NAMES[i])) : NULL;
    const char *rest = before[0] ?: before[1];
    snprintf(path, sizeof path, "%s%s%s", hexrig_folder, rest ? ";" : "", rest ?: "");
    for (int i = 0; i < 2; i++) setenv(NAMES[i], path, true);
    bool opened = session_open(hexrig_export.uri);
    for (int i = 0; i < 2; i++) {
        before[i] ? setenv(NAMES[i], before[i], true) : unsetenv(NAMES[i]);
        free(before[i]);
    }
    pthread_mutex_unlock(&state->opening_mutex);
    return opened;
}
