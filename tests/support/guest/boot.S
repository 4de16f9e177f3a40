/* A boot sector: enters 64-bit mode with AVX-512 enabled, and calls the program that Bochs has
 * loaded. There are no interrupt handlers, so any fault stops the machine. */
#include "pc.h"

#define TOP_TABLE 0x1000
#define MIDDLE_TABLE 0x2000
#define PAGE_TABLE 0x3000
#define TABLE_BYTES 0x1000
#define PRESENT_WRITABLE 0x3
#define LARGE_PAGE 0x80

#define A20_PORT 0x92
#define EFER 0xc0000080
#define EFER_LONG_MODE 0x100
#define CR4_PAE_SSE_XSAVE 0x40620
#define CR0_PAGING_FPU_PROTECTED 0x80000033
#define XCR0_THROUGH_AVX512 0xe7
#define CODE_SEGMENT 8

    .code16
    cli
    cld
    xor %ax, %ax
    mov %ax, %ds
    mov %ax, %es

    mov $TOP_TABLE, %di
    mov $(3 * TABLE_BYTES), %cx
    rep stosb
    movl $(MIDDLE_TABLE | PRESENT_WRITABLE), TOP_TABLE
    movl $(PAGE_TABLE | PRESENT_WRITABLE), MIDDLE_TABLE

    mov $PAGE_TABLE, %di
    mov $(LARGE_PAGE | PRESENT_WRITABLE), %eax
map_page:
    mov %eax, (%di)
    add $8, %di
    add $PC_PAGE_BYTES, %eax
    cmp $PC_MEMORY_BYTES, %eax
    jb map_page

    mov $(PAGE_TABLE + 8 * (PC_TENSORS / PC_PAGE_BYTES + 1)), %di
forbid_page:
    movl $0, (%di)
    add $16, %di
    cmp $(PAGE_TABLE + 8 * (PC_JOB / PC_PAGE_BYTES)), %di
    jb forbid_page

    /* Without this, addresses wrap at 1 MiB. */
    in $A20_PORT, %al
    or $2, %al
    out %al, $A20_PORT

    mov $CR4_PAE_SSE_XSAVE, %eax
    mov %eax, %cr4
    mov $TOP_TABLE, %eax
    mov %eax, %cr3
    mov $EFER, %ecx
    rdmsr
    or $EFER_LONG_MODE, %eax
    wrmsr
    lgdt segments_pointer
    mov $CR0_PAGING_FPU_PROTECTED, %eax
    mov %eax, %cr0
    ljmp $CODE_SEGMENT, $in_long_mode

    .code64
in_long_mode:
    xor %ecx, %ecx
    xor %edx, %edx
    mov $XCR0_THROUGH_AVX512, %eax
    xsetbv
    mov $PC_STACK_TOP, %esp
    mov $PC_PROGRAM, %eax
    call *%rax

    /* Bochs takes this as a breakpoint. Its debugger then saves the job and quits. */
    xchg %bx, %bx
    hlt

    .balign 8
segments:
    .quad 0
    .quad 0x00209a0000000000 /* present, 64-bit code */
segments_pointer:
    .word segments_pointer - segments - 1
    .long segments

    .org 510
    .word 0xaa55 /* the BIOS boots only a sector that ends so */
