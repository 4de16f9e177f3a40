/* The files under out/ are what kiln generates today. KILN_UPDATE=1 rewrites them. */
#include "support/support.h"

#include <stdlib.h>
#include <unistd.h>

static const struct Exhibit {
    const char *op, *targets, *option, *value;
} exhibits[] = {
    {"gelu", "c,cuda,opencl", "--dtype", "f32"},
    {"rms_norm", "c,cuda", "--dtype", "bf16"},
    {"matmul", "c", "--isa", "avx2"},
};

static void the_gallery_is_current(void **state)
{
    (void)state;
    const char *diff = getenv("KILN_UPDATE") ? NULL : "--diff";
    for (int i = 0; i < COUNT_OF(exhibits); i++) {
        const struct Exhibit *exhibit = &exhibits[i];
        /* From the root, so that the banners say "-o out" wherever the tree is. */
        Captured run =
            CAPTURE("env", "-C", source_path("."), kiln_path(), "gen", exhibit->op, "-t",
                    exhibit->targets, exhibit->option, exhibit->value, "-o", "out", diff);
        if (run.status)
            fail_test("%s%sIf the change is meant, run this test again with KILN_UPDATE=1.",
                      run.out, run.err);
    }
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_gallery_is_current)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
