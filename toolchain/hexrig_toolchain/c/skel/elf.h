// As much of 32-bit ELF as hexrig's skels and the simulated loader read.
#pragma once
#include <stdint.h>

typedef struct {
    uint8_t identity[16];
    uint16_t type, machine;
    uint32_t version, entry, segments_offset, sections_offset, flags;
    uint16_t header_size, segment_size, segment_count, section_size, section_count;
} elf_header;

typedef struct {
    uint32_t type, offset, address, physical, file_size, memory_size, flags, alignment;
} elf_segment;

typedef struct {
    uint32_t name, type, flags, address, offset, size, link, information, alignment, entry_size;
} elf_section;

typedef struct {
    uint32_t tag, value;
} elf_tag;

typedef struct {
    uint32_t name, value, size;
    uint8_t binding_and_type, visibility;
    uint16_t section;
} elf_symbol;

typedef struct {
    uint32_t offset, symbol_and_type, addend;
} elf_relocation;

enum { ET_DYN = 3, EM_HEXAGON = 164, PT_LOAD = 1, PT_DYNAMIC = 2, PT_TLS = 7, PF_W = 2, STB_WEAK = 2 };
enum { STT_FUNC = 2, SHF_EXECINSTR = 4 };
enum { DT_NEEDED = 1, DT_PLTRELSZ, DT_PLTGOT, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_JMPREL = 23 };
enum { R_HEX_32 = 6, R_HEX_GLOB_DAT = 33, R_HEX_JMP_SLOT, R_HEX_RELATIVE };

static inline void elf_read_tags(const elf_tag *tags, uint32_t values[DT_JMPREL + 1]) {
    for (; tags->tag; tags++) {
        if (tags->tag <= DT_JMPREL) values[tags->tag] = tags->value;
    }
}
