/* Each section starts a page of its own. */
SECTIONS {
    . = SIZEOF_HEADERS;
    .hash : ALIGN(4096) { *(.hash) }
    .dynsym : ALIGN(4096) { *(.dynsym) }
    .dynstr : ALIGN(4096) { *(.dynstr) }
    .rela.dyn : ALIGN(4096) { *(.rela.dyn) }
    .rela.plt : ALIGN(4096) { *(.rela.plt) }
    .rodata : ALIGN(4096) { *(.rodata .rodata.*) }
    .plt : ALIGN(4096) { *(.plt) }
    .text : ALIGN(4096) { *(.text .text.*) }
    .dynamic : ALIGN(4096) { *(.dynamic) }
    .got : ALIGN(4096) { *(.got) }
    .got.plt : ALIGN(4096) { *(.got.plt) }
    .data : ALIGN(4096) { *(.data .data.*) }
    .bss : ALIGN(4096) { *(.bss .bss.*) }
}
