// The DSP's dynamic loader. It binds everything at once, and takes only what a real one is known to take.
#include "firmware.h"
#include "qemu/board_trial.h"
#include "skel/elf.h"

enum { DSP_PAGE = 4096, MAX_NEEDED = 8 };

struct module {
    module *next, *needed[MAX_NEEDED];
    char name[64];
    bool global;
    uint8_t *pages, *base;
    size_t page_bytes, size, code_size;
    uint32_t tags[DT_JMPREL + 1];
    const elf_symbol *symbols;
    const char *strings;
    const uint32_t *hash;  // buckets, symbols, then the two tables
};

void *system_pages(size_t size);

static module *modules;  // newest first
static qurt_mutex mutex;
static char error[512];

static bool fail(const module *m, const char *what, const char *detail) {
    char *to = error;
    const char *parts[] = {m->name, ": ", what, detail};
    for (int i = 0; i < 4; i++) {
        for (const char *from = parts[i]; *from && to < error + sizeof error - 1;) *to++ = *from++;
    }
    *to = 0;
    return false;
}

char *dlerror(void) {
    return error;
}

static uint32_t hash_of(const char *name) {
    uint32_t hash = 0;
    while (*name) {
        hash = (hash << 4) + (uint8_t)*name++;
        hash = (hash ^ (hash & 0xf0000000) >> 24) & 0x0fffffff;
    }
    return hash;
}

static void *defined_in(const module *m, const char *name) {
    const uint32_t *buckets = m->hash + 2, *chains = buckets + m->hash[0];
    for (uint32_t i = buckets[hash_of(name) % m->hash[0]]; i; i = chains[i]) {
        const elf_symbol *symbol = &m->symbols[i];
        if (symbol->section && !strcmp(m->strings + symbol->name, name)) return m->base + symbol->value;
    }
    return NULL;
}

void *dlsym(void *library, const char *name) {
    void *found = defined_in(library, name);
    if (!found) fail(library, "it does not define ", name);
    return found;
}

static void *resolve(const module *m, const char *name) {
    void *found = firmware_symbol(name);
    for (const module *other = modules; other && !found; other = other->next) {
        if (other->global) found = defined_in(other, name);
    }
    for (int i = 0; m->needed[i] && !found; i++) found = defined_in(m->needed[i], name);
    return m->global ? board_trial_symbol(name, found, m->base, m->code_size) : found;
}

static bool relocate(module *m, int table, int table_size) {
    const elf_relocation *first = (const void *)(m->base + m->tags[table]);
    for (const elf_relocation *r = first; r < first + m->tags[table_size] / sizeof *r; r++) {
        uint32_t type = r->symbol_and_type & 255;
        const elf_symbol *symbol = &m->symbols[r->symbol_and_type >> 8];
        uint8_t *value = m->base;
        if (r->offset < m->code_size || r->offset > m->size - 4) return fail(m, "it relocates its own code", "");
        if (type == R_HEX_32 || type == R_HEX_GLOB_DAT || type == R_HEX_JMP_SLOT) {
            const char *name = m->strings + symbol->name;
            value = symbol->section ? m->base + symbol->value : resolve(m, name);
            if (!value && symbol->binding_and_type >> 4 != STB_WEAK) return fail(m, "the DSP has no function ", name);
        } else if (type != R_HEX_RELATIVE) {
            return fail(m, "it has an unknown kind of relocation", "");
        }
        *(uint8_t **)(m->base + r->offset) = value + r->addend;
    }
    return true;
}

static bool find_needed(module *m, const elf_tag *tags) {
    bool needs_libc = false;
    for (int count = 0; tags->tag; tags++) {
        const char *name = m->strings + tags->value;
        needs_libc |= tags->tag == DT_NEEDED && !strcmp(name, "libc.so");
        if (tags->tag != DT_NEEDED || !strcmp(name, "libc.so") || !strcmp(name, "libgcc.so")) continue;
        module *other = modules;
        while (other && strcmp(other->name, name)) other = other->next;
        if (!other || count == MAX_NEEDED - 1) return fail(m, "the DSP has no library ", name);
        m->needed[count++] = other;
    }
    return needs_libc || box->model.loader_wants != WANTS_LIBC || fail(m, "it does not name libc.so", "");
}

static void rewrite_code(module *m, const uint8_t *file, size_t size) {
    const elf_header *header = (const void *)file;
    if (header->sections_offset + (uint64_t)header->section_count * sizeof(elf_section) > size) return;
    const elf_section *first = (const void *)(file + header->sections_offset);
    for (const elf_section *s = first; s < first + header->section_count; s++) {
        if (!(s->flags & SHF_EXECINSTR) || s->address + (uint64_t)s->size > m->code_size) continue;
        redirect_timer((uint32_t *)(m->base + s->address), s->size);
        // Offloaded code has no warm-up whose count is thrown away.
        if (!m->global) check_prefetches((uint32_t *)(m->base + s->address), s->size);
    }
}

static bool map_segments(module *m, const uint8_t *file, size_t size, const elf_tag **tags) {
    const elf_header *header = (const void *)file;
    if (size < sizeof *header || memcmp(file, "\177ELF\1", 5) || header->type != ET_DYN ||
        header->machine != EM_HEXAGON ||
        header->segments_offset + (uint64_t)header->segment_count * sizeof(elf_segment) > size) {
        return fail(m, "it is not a shared object for Hexagon", "");
    }
    if (box->model.loader_wants == WANTS_CRC) return fail(m, "ELF verification: section header for CRC segment not found", "");
    if (box->model.loader_wants == WANTS_OWN_CORE && header->flags != box->model.architecture) {
        return fail(m, "it is marked for another core", "");
    }
    const elf_segment *first = (const void *)(file + header->segments_offset), *end = first + header->segment_count;
    uint32_t dynamic = 0;
    m->code_size = SIZE_MAX;
    for (const elf_segment *s = first; s < end; s++) {
        if (s->type == PT_TLS) return fail(m, "it uses thread-local storage", "");
        if (s->type == PT_DYNAMIC) dynamic = s->address;
        if (s->type != PT_LOAD) continue;
        if (s->address % DSP_PAGE || s->offset % DSP_PAGE)
            return fail(m, "a segment does not start on a 4 KiB page", "");
        if (s->offset + (uint64_t)s->file_size > size) return fail(m, "it is cut short", "");
        if (s->flags & PF_W && s->address < m->code_size) m->code_size = s->address;
        if (s->address + s->memory_size > m->size) m->size = s->address + s->memory_size;
    }
    if (!dynamic || m->code_size > m->size) return fail(m, "it has no dynamic section", "");
    // The data starts a page of QEMU's, which would otherwise translate the code again after each store near it.
    size_t code_pages = (m->code_size + PAGE_BYTES - 1) & -PAGE_BYTES;
    m->page_bytes = code_pages + m->size - m->code_size + PAGE_BYTES;
    if (!(m->pages = system_pages(m->page_bytes))) return fail(m, "there is no room for it", "");
    m->base = m->pages + code_pages - m->code_size;
    for (const elf_segment *s = first; s < end; s++) {
        if (s->type == PT_LOAD) memcpy(m->base + s->address, file + s->offset, s->file_size);
    }
    rewrite_code(m, file, size);
    syscall(SYS_MPROTECT, m->pages, code_pages, PROTECT_CODE);
    *tags = (const void *)(m->base + dynamic);
    return true;
}

static bool bind(module *m, const elf_tag *tags) {
    elf_read_tags(tags, m->tags);
    if (!m->tags[DT_HASH]) return fail(m, "it has no System V hash table", "");
    m->hash = (const void *)(m->base + m->tags[DT_HASH]);
    m->symbols = (const void *)(m->base + m->tags[DT_SYMTAB]);
    m->strings = (const void *)(m->base + m->tags[DT_STRTAB]);
    return find_needed(m, tags) && relocate(m, DT_RELA, DT_RELASZ) && relocate(m, DT_JMPREL, DT_PLTRELSZ);
}

static void discard(module *m) {
    restore_prefetches();
    if (m->pages) syscall(SYS_MUNMAP, m->pages, m->page_bytes);
    free(m);
}

module *load_module(const char *name, const void *file, size_t size, bool global) {
    module *m = malloc(sizeof *m);
    const elf_tag *tags;
    qurt_mutex_lock(&mutex);
    *m = (module){modules, .global = global};
    for (size_t i = 0; name[i] && i < sizeof m->name - 1; i++) m->name[i] = name[i];
    bool loaded = map_segments(m, file, size, &tags) && bind(m, tags);
    if (loaded) modules = m;
    qurt_mutex_unlock(&mutex);
    if (!loaded) discard(m);
    return loaded ? m : NULL;
}

void *dlopenbuf(const char *name, const char *code, int size, int flags) {
    return load_module(name, code, size, flags & RTLD_GLOBAL);
}

int dlclose(void *library) {
    qurt_mutex_lock(&mutex);
    module **link = &modules;
    while (*link != library) link = &(*link)->next;
    *link = (*link)->next;
    qurt_mutex_unlock(&mutex);
    discard(library);
    return 0;
}

// In the words of a real DSP's log, whose call trace names only exported functions.
void log_crash_place(uintptr_t address) {
    const module *m = modules;
    while (m && address - (uintptr_t)m->base >= m->size) m = m->next;
    if (m) {
        log_text("Crashed Shared Object \"./"), log_text(m->name), log_text("\" load address : ");
        log_hex((uintptr_t)m->base), log_text("\n");
    }
    log_text("Fault PC   :    "), log_hex(address), log_text("\n");
    for (uint32_t i = 0; m && i < m->hash[1]; i++) {
        uint32_t offset = address - (uintptr_t)m->base - m->symbols[i].value;
        if (!m->symbols[i].section || offset >= m->symbols[i].size) continue;
        log_text("Call trace :\n[<"), log_hex(address), log_text(">] "), log_text(m->strings + m->symbols[i].name);
        log_text("+"), log_hex(offset), log_text(":     (./"), log_text(m->name), log_text(")\n");
        return;
    }
}
