/* The files under out/ are what kiln generates today. KILN_UPDATE=1 rewrites them. */
#include "support/support.h"

#include "tensor/array.h"

#include <stdlib.h>
#include <unistd.h>

static const struct Exhibit {
    const char *op, *targets, *option, *value;
} exhibits[] = {
    {"gelu", "c,cuda,opencl", "--dtype", "f32"},
    {"rms_norm", "c,cuda", "--dtype", "bf16"},
    {"matmul", "c", "--isa", "avx2"},
    {"docs/examples/unsharp.kiln", "c", "--isa", "avx2"},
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

/* With a clamped edge, the grey row 1, 2 blurs to 1.3125, 1.6875. */
static void the_pipeline_sharpens(void **state)
{
    (void)state;
    const char *text = output_of(
        KILN("run", source_path("docs/examples/unsharp.kiln"), "[[[1,2]],[[1,2]],[[1,2]]]"));
    Array y = array_parse(test_context(), text, TYPE_F32);
    assert_int_equal(array_count(&y), 6);
    for (int i = 0; i < 6; i++)
        assert_float_equal(array_number(&y, i), (i % 2 ? 2.3125 : 0.6875), 1e-5);
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gallery_is_current),
        cmocka_unit_test(the_pipeline_sharpens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
