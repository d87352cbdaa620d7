// Halide's offloaded code comes linked, so it cannot be wrapped as a skel's own code is. Instead the addresses of a
// few of its imports are replaced once it is loaded. The file stays as it is, since it may be signed.
#include "elf.h"
#include "skel.h"

void *__wrap_malloc(size_t size);
void *__wrap_memalign(size_t alignment, size_t size);
void __wrap_free(void *block);

// That code imports these by their plain names, which no shell from v68 on exports.
EXPORTED void *malloc(size_t size) {
    return __wrap_malloc(size);
}

EXPORTED void *memalign(size_t alignment, size_t size) {
    return __wrap_memalign(alignment, size);
}

EXPORTED void free(void *block) {
    __wrap_free(block);
}

static void *allocate_aligned(size_t alignment, size_t size) {
    return alignment <= 128 ? memory_allocate(size) : NULL;
}

static const struct {
    const char *name;
    void *replacement, *only_for;  // the latter leaves alone what something else has already replaced
} REPLACED[] = {
    {"malloc", memory_allocate},
    {"memalign", allocate_aligned},
    {"free", memory_release},
    {"qurt_thread_create", qurt_thread_create},
    {"HAP_request_VTCM", HAP_request_VTCM, __real_HAP_request_VTCM},
    {"HAP_release_VTCM", HAP_release_VTCM, __real_HAP_release_VTCM},
};

typedef struct {
    const uint8_t *file;
    const elf_segment *segments, *end;
    uint32_t tags[DT_JMPREL + 1];
} image;

static const void *table_of(const image *elf, int tag) {
    for (const elf_segment *s = elf->segments; s < elf->end; s++) {
        uint32_t offset = elf->tags[tag] - s->address;
        if (s->type == PT_LOAD && offset < s->file_size) return elf->file + s->offset + offset;
    }
    return NULL;
}

static void replace_in(const image *elf, int table, int table_size, uint8_t *base) {
    const elf_symbol *symbols = table_of(elf, DT_SYMTAB);
    const char *names = table_of(elf, DT_STRTAB);
    const elf_relocation *first = table_of(elf, table);
    for (const elf_relocation *r = first; r < first + elf->tags[table_size] / sizeof *r; r++) {
        const char *name = names + symbols[r->symbol_and_type >> 8].name;
        for (size_t i = 0; i < sizeof REPLACED / sizeof *REPLACED; i++) {
            if (strcmp(name, REPLACED[i].name)) continue;
            void **slot = (void **)(base + r->offset);
            if (!REPLACED[i].only_for || *slot == REPLACED[i].only_for) *slot = REPLACED[i].replacement;
        }
    }
}

bool replace_imports(void *module, const void *file) {
    const elf_header *header = file;
    image elf = {file, (const void *)((const uint8_t *)file + header->segments_offset)};
    elf.end = elf.segments + header->segment_count;
    for (const elf_segment *s = elf.segments; s < elf.end; s++) {
        if (s->type == PT_DYNAMIC) elf_read_tags((const void *)(elf.file + s->offset), elf.tags);
    }
    // Any function that it exports tells where it was loaded.
    const elf_symbol *symbols = table_of(&elf, DT_SYMTAB);
    const char *names = table_of(&elf, DT_STRTAB);
    const uint32_t *hash = table_of(&elf, DT_HASH);
    for (const elf_symbol *symbol = symbols; symbol < symbols + hash[1]; symbol++) {
        bool is_function = symbol->section && (symbol->binding_and_type & 15) == STT_FUNC;
        uint8_t *address = is_function ? dlsym(module, names + symbol->name) : NULL;
        if (!address) continue;
        replace_in(&elf, DT_RELA, DT_RELASZ, address - symbol->value);
        replace_in(&elf, DT_JMPREL, DT_PLTRELSZ, address - symbol->value);
        return true;
    }
    return false;
}
