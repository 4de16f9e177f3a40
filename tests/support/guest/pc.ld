/* One flat image, with its zeroed data in it, that begins with the entry point. */
SECTIONS
{
    . = 0x200000;
    .image : { *(.text.entry) *(.text*) *(.rodata*) *(.got*) *(.data*) *(.bss*) *(COMMON) }
    /DISCARD/ : { *(.eh_frame) *(.note*) *(.comment) *(.init_array*) }
}
