/* QEMU's mps2-an386, cut down to the memory of a small Cortex-M4F. */
MEMORY {
    flash (rx) : ORIGIN = 0x00000000, LENGTH = 64K
    ram (rw) : ORIGIN = 0x20000000, LENGTH = 32K
}

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > flash
    .ARM.exidx : { *(.ARM.exidx*) . = ALIGN(4); } > flash
    /* First, so that an overflow leaves the RAM and faults. */
    .stack (NOLOAD) : { . += 6K; stack_top = .; } > ram
    .data : { data_start = .; *(.data*) data_end = .; } > ram AT > flash
    .bss : { bss_start = .; *(.bss* COMMON) bss_end = .; } > ram
    data_image = LOADADDR(.data);
}
