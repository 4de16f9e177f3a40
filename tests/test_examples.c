/* The pages that build programs or tune kernels, the examples' own among them, work as written. */
#include "support/manual.h"

int main(void)
{
    support_start();
    return follow_pages(true);
}
