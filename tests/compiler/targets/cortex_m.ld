/* The mps2-an386 board, cut down to the memory of a common Cortex-M4F. */
MEMORY {
    flash (rx) : ORIGIN = 0x00000000, LENGTH = 512K
    ram (rw) : ORIGIN = 0x20000000, LENGTH = 128K
}

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) } > flash
    .rodata : { *(.rodata*) } > flash
    .ARM.exidx : { *(.ARM.exidx*) } > flash
    /* First, so that an overflow leaves the RAM and faults. */
    .stack (NOLOAD) : { . += 8K; stack_top = .; } > ram
    .data : { *(.data*) } > ram /* QEMU loads it; on a board, the start-up code would copy it from flash */
    .bss : { bss_start = .; *(.bss* COMMON) . = ALIGN(4); bss_end = .; } > ram
}
