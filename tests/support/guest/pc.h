/* The memory of the PC that Bochs emulates. Addresses are physical and virtual alike. */
#ifndef KILN_TESTS_GUEST_PC_H
#define KILN_TESTS_GUEST_PC_H

#define PC_PAGE_BYTES 0x200000
#define PC_PROGRAM 0x200000 /* as in pc.ld */
#define PC_STACK_TOP 0x2000000
#define PC_HEAP 0x2000000
#define PC_TENSORS 0x4000000 /* every other page from here to the job is left unmapped */
#define PC_JOB 0xa000000
#define PC_MEMORY_BYTES 0x20000000

#endif
