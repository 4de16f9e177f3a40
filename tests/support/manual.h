/* Follows the manual's pages as a reader would.
 *
 * Every fence names its language, which says what is done with it:
 *
 *   kiln      must generate for each target, and its C must compile
 *   sh        each command must succeed
 *   console   the same for each "$ command", which must print exactly the lines below it
 *   c, meson, cmake, make
 *             each paragraph must be part of an example, or of a file that the page has generated
 *   text, python
 *             nothing
 *
 * A fence whose first line is "# NAME.kiln", or a C comment of just "NAME.c", is saved under that
 * name. Only the commands of kiln, the compilers and the programs that they build are run. */
#ifndef KILN_TESTS_MANUAL_H
#define KILN_TESTS_MANUAL_H

#include "support.h"

typedef struct Fence {
    const char *language;
    Names lines;
    int first_line;
} Fence;

typedef struct Page {
    const char *path, *directory; /* from the root of the tree */
    Names prose;                  /* the lines outside fences */
    LIST(Fence) fences;
} Page;

typedef LIST(Page) Pages;

Names lines_of(const char *text);
Page read_page(const char *path);

/* README.md, and all that is under docs/. */
Pages manual_pages(void);

/* Runs one case for each page that is slow, or each that is not, and gives the number that failed.
 * A page is slow if it times a kernel or builds a program. */
int follow_pages(bool slow);

#endif
