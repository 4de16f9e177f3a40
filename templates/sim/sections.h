/* Named sections and their ends, which Mach-O and ELF spell differently. */
#ifndef KILN_SIM_SECTIONS_H
#define KILN_SIM_SECTIONS_H

/* Each name is a string. KILN_SIM_START and KILN_SIM_STOP follow a declaration of an array, and
 * make it that end of the section; the ends of one that holds nothing are equal. KILN_SIM_FUNCTION
 * is the assembly that begins a hidden function, which ends with .popsection. */
#ifdef __APPLE__
#define KILN_SIM_DATA(name) __attribute__((section("__DATA," name)))
#define KILN_SIM_CODE(name) __attribute__((section("__TEXT," name ",regular,pure_instructions")))
#define KILN_SIM_START(segment, name) __asm__("section$start$__" #segment "$" name)
#define KILN_SIM_STOP(segment, name) __asm__("section$end$__" #segment "$" name)
#define KILN_SIM_MAYBE_ABSENT
#define KILN_SIM_FUNCTION(name)                                                         \
    ".pushsection __TEXT,__text,regular,pure_instructions\n.private_extern _" name "\n" \
    ".globl _" name "\n.weak_definition _" name "\n.p2align 4\n_" name ":"
#else
#define KILN_SIM_DATA(name) __attribute__((section(name)))
#define KILN_SIM_CODE(name) __attribute__((section(name)))
#define KILN_SIM_START(segment, name) __asm__("__start_" name)
#define KILN_SIM_STOP(segment, name) __asm__("__stop_" name)
#define KILN_SIM_MAYBE_ABSENT __attribute__((weak))
#define KILN_SIM_FUNCTION(name) \
    ".pushsection .text\n.weak " name "\n.hidden " name "\n.p2align 4\n" name ":"
#endif

#endif
