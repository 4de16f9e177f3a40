/* Packed operands: their results, their layout as a caller sees it, and what is refused. */
#include "support/kernel_checks.h"
#include "support/language.h"
#include "support/records.h"
#include "support/sections.h"

#include "interp/interp.h"
#include "ir/packing.h"

static const char data[] = "tests/data/packed.kiln";

static const KernelCase cases[] = {
    {NULL, "linear", "pack=weight", {"M=5,K=37,N=70", "M=1,K=0,N=3", "M=2,K=3,N=0"}},
    {NULL, "matmul", "T=bf16 pack=a pack=b", {"M=9,K=33,N=65"}},
    {NULL, "bmm", "T=f16 pack=b", {"B=2,M=3,K=9,N=17"}},
    {NULL, "matmul", "T=c64 pack=b", {"M=3,K=7,N=18"}},
    {NULL, "linear_q4_0", "pack=w", {"M=3,NB=2,N=19"}},
    {NULL, "linear_q6_k", "pack=w", {"M=1,NB=1,N=5"}},
    {data, "integers", "T=i8 pack=w", {"M=4,K=35,N=64"}},
    {data, "integers", "T=u16 K=64 N=64 pack=w", {"M=3"}},
    {data, "matvec", "pack=w", {"K=21,N=33,S=25"}},
    {data, "taps", "pack=w", {"M=3,C=5,N=20"}},
    {data, "strays", "T=u8 pack=w", {"M=90,K=13,N=21"}},
    {data, "strays", "T=i16 pack=w", {"M=90,K=13,N=21"}},
    {data, "odd", "pack=w", {"M=9,B=5,N=18"}},
    {data, "dequantised", "pack=w pack=scale", {"M=3,K=18,N=17"}},
};

static void results_agree_with_the_interpreter(void **state)
{
    Context *ctx = test_context();
    Devices devices = devices_under_test(state);
    EACH (device, devices) {
        KernelCases chosen = {0};
        for (int i = 0; i < COUNT_OF(cases); i++)
            if (is_sampled(format_text(ctx, "%d %s", i, device_label(*device)), 5))
                PUSH(ctx, chosen, cases[i]);
        assert_string_equal(check_kernels(ctx, &(Rig){*device}, chosen), "");
    }
}

/* Each remainder of rows, by tiles of 6 or 8 and of 4; then runs of K-blocks, and many blocks. */
static void short_tiles_take_the_last_rows(void **state)
{
    Context *ctx = test_context();
    static const KernelCase rows[] = {
        {NULL, "linear", "K=9 N=40 pack=weight", {"M=8", "M=9", "M=10", "M=11", "M=13", "M=259"}},
        {NULL, "linear", "K=4200 N=16 pack=weight", {"M=14"}, "block_k=16"},
        {NULL, "matmul", "M=20", {"K=7,N=21"}},
    };
    KernelCases all = {(KernelCase *)rows, COUNT_OF(rows), COUNT_OF(rows)};
    Devices devices = devices_under_test(state);
    EACH (device, devices)
        assert_string_equal(check_kernels(ctx, &(Rig){*device}, all), "");
    const char *code = output_of(KILN("show", "linear", "-D", "N=768", "--pack", "weight",
                                      "--stage", "schedule", "--isa", "avx2"));
    assert_contains(code, "tile_last=4");
    assert_contains(code, "block_n=16 ");
}

static void neon_packs_and_multiplies(void **state)
{
    (void)state;
    Context *ctx = test_context();
    need_section(ISA_NEON);
    EntryPoint entry = kernel_case_entry(ctx, &(KernelCase){NULL, "linear_q4_0", "NB=2 pack=w"}, 0);
    Arguments *arguments = arguments_new(ctx, entry.kernel);
    arguments_set_size(ctx, arguments, "M", 3);
    arguments_set_size(ctx, arguments, "N", 70);
    arguments_complete(ctx, arguments, (Setup){GUARD_BYTES, .poison = true, .fill = FILL_PLAIN});
    Reference *reference = reference_new(ctx, arguments, (ReferenceOptions){0});
    SectionCall call = {0, arguments};
    section_run(ctx, ISA_NEON, 0, (EntryPoints){&entry, 1, 1}, (SectionCalls){&call, 1, 1});
    assert_null(reference_mismatch(ctx, reference, arguments));
}

static int column_of(const char *file, const char *name, const char *bindings, int param)
{
    const Kernel *kernel =
        kernel_case_entry(test_context(), &(KernelCase){file, name, bindings}, 0).kernel;
    assert_int_equal(packed_layout(kernel->params.items[param].tensor, TARGET_CUDA)->column, -1);
    return packed_layout(kernel->params.items[param].tensor, TARGET_C)->column;
}

static void only_the_column_operand_is_interleaved(void **state)
{
    (void)state;
    assert_int_equal(column_of(NULL, "matmul", "pack=a", 0), -1);
    assert_int_equal(column_of(NULL, "matmul", "pack=b", 1), 1);
    assert_int_equal(column_of(NULL, "bmm", "pack=b", 1), 2);
    assert_int_equal(column_of(NULL, "linear", "pack=weight", 1), 0);
    assert_int_equal(column_of(NULL, "linear_q4_k", "pack=w", 1), 0);
    assert_int_equal(column_of(data, "matvec", "pack=x", 0), -1);
    assert_int_equal(column_of(data, "matvec", "pack=w", 1), 0);
    assert_int_equal(column_of(data, "odd", "pack=w", 1), 0);
    assert_int_equal(column_of(data, "dequantised", "pack=w", 1), 0);
}

/* The expected bytes are worked out here from the layout's description. */
static const char caller[] =
    "#include \"two.c\"\n"
    "#define CHECK(fact) if (!(fact)) return __LINE__\n"
    "enum { N = 19, NB = 2, K = 6, S = 7 };\n"
    "static unsigned char blocks[N][NB][18], want[4 * NB * 288];\n"
    "static int8_t w[N][S];\n"
    "int main(void)\n"
    "{\n"
    "    unsigned char *packed = (unsigned char *)malloc(2 * sizeof want + 16);\n"
    "    for (int j = 0; j < N; j++)\n"
    "        for (int b = 0; b < NB; b++)\n"
    "            for (int at = 0; at < 18; at++) {\n"
    "                int k = at - 2, record = (j / 16 * NB + b) * 288;\n"
    "                blocks[j][b][at] = (unsigned char)(255 - 7 * j - 90 * b - at);\n"
    "                want[record + (k < 0 ? j % 16 * 2 + at : 32 + k / 4 * 64 + j % 16 * 4 + k % "
    "4)] =\n"
    "                    blocks[j][b][at];\n"
    "            }\n"
    "    memset(packed, 1, sizeof want + 1);\n"
    "    CHECK(q4_w_size(NB, N) == sizeof want && q4_w_size(NB, 0) == 0);\n"
    "    CHECK(q4_w_pack(blocks, packed, NB, N) == KILN_OK);\n"
    "    CHECK(!memcmp(packed, want, sizeof want) && packed[sizeof want] == 1);\n"
    "    CHECK(q4_w_size(-1, N) == -1 && q4_w_size(NB, INT64_MAX) == -1);\n"
    "    CHECK(q4_w_size(INT64_C(1) << 55, 1) == -1);\n"
    "    CHECK(q4_w_pack(blocks, packed, NB, -1) == KILN_BAD_ARGUMENT);\n"
    "\n"
    "    const int8_t x[K] = {1, -2, 3, -4, 5, -6};\n"
    "    int32_t y[N];\n"
    "    for (int at = 0; at < N * S; at++)\n"
    "        w[at / S][at % S] = (int8_t)(at - 70);\n"
    "    CHECK(mv_w_size(K, N, S) == 64 * 8 && mv_w_size(K + 1, N, S) == -1);\n"
    "    CHECK(mv_w_pack(w, packed, K, N, S) == KILN_OK);\n"
    "    memcpy(packed + 1040, packed, 512);\n"
    "    memset(packed, 1, 512);\n"
    "    CHECK(mv(x, packed + 1040, y, K, N, S) == KILN_OK);\n"
    "    for (int j = 0; j < N; j++) {\n"
    "        for (int k = 0; k < K; k++)\n"
    "            y[j] -= x[k] * w[j][k];\n"
    "        CHECK(y[j] == 0);\n"
    "    }\n"
    "    free(packed);\n"
    "    return 0;\n"
    "}\n";

static void a_caller_packs_once_and_may_move_the_result(void **state)
{
    (void)state;
    put_file("two.kiln", "kernel product(x: i8[K], w: i8[N, K] strides [S, 1]) -> (y: i32[N]) {\n"
                         "    require K % 2 == 0\n"
                         "    y[j] = sum(k: x[k] * w[j, k])\n"
                         "}\n"
                         "export q4 = linear_q4_0 pack w with M = 1\n"
                         "export mv = product\n"
                         "    pack w\n");
    output_of(KILN("gen", "two.kiln", "--isa", "portable", "-o", "."));
    put_file("main.c",
             format_text(test_context(), "#include <stdlib.h>\n#include <string.h>\n%s", caller));
    output_of(
        CAPTURE("cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "main.c", "-lm", "-o", "main"));
    assert_int_equal(CAPTURE("./main").status, 0);
}

static void each_target_declares_its_packer(void **state)
{
    (void)state;
    output_of(KILN("gen", format_text(test_context(), "%s:counted", source_path(data)), "--pack",
                   "w", "-t", "c,cuda,opencl", "--isa", "portable", "--name", "mm", "-o", "."));
    const char *header = get_file("mm.h");
    assert_contains(header, "--pack w");
    assert_contains(header, "mm, with w packed: untuned");
    assert_contains(header, "int mm(int32_t n, const float *x, const void *w, float *y,");
    assert_contains(header, "int64_t mm_w_size(int32_t n, int64_t N);");
    assert_contains(header, "int mm_w_pack(const void *w, void *packed, int32_t n, int64_t N);");
    assert_contains(get_file("mm_cuda.h"), "int64_t mm_w_size_cuda(int32_t n, int64_t N);");
    assert_contains(get_file("mm_cuda.h"),
                    "void *packed, int32_t n, int64_t N, cudaStream_t stream);");
    assert_contains(get_file("mm_cl.h"), "int mm_w_pack_cl(mm_cl_program *program,");
}

static void run_packs_by_itself(void **state)
{
    (void)state;
    const char *what = format_text(test_context(), "%s:counted", source_path(data));
    assert_string_equal(output_of(KILN("run", what, "--pack", "w,x", "--isa", "portable", "1",
                                       "[[1,2]]", "[[3,4],[5,6]]")),
                        "[[11.0, 17.0]]\n");
    assert_string_equal(output_of(KILN("run", "matmul", "--batch=a", "--check", "--pack", "b",
                                       "--isa", "portable", "[[[1,2]]]", "[[3],[4]]")),
                        "[[[11.0]]]\n");
}

static void records_tell_packed_from_plain(void **state)
{
    (void)state;
    const char *source =
        "kernel k(x: f32[K], w: f32[N, K]) -> (y: f32[N]) { y[j] = sum(k: x[k] * w[j, k]) }";
    output_of(KILN("tune", "-e", source, "--pack", "w", "--isa", "portable", "--size", "K=8,N=20",
                   "--budget", "0.1", "--db", "packed.db"));
    assert_contains(output_of(KILN("db", "list", "--db", "packed.db")), "w=packed");
    output_of(KILN("gen", "-e", source, "--pack", "w", "--db", "packed.db", "-o", "."));
    assert_contains(get_file("k.h"), "k, with w packed, tuned:");
    output_of(KILN("gen", "-e", source, "--db", "packed.db", "--strict", "-o", "."));
    assert_contains(get_file("k.h"), "k: untuned");
}

static void pack_is_a_clause_and_still_a_name(void **state)
{
    (void)state;
    const char *const exports[] = {"pack pack, at with K = 4 at (N = 2)",
                                   "at (N = 2), pack at, pack, with K = 4",
                                   "with K = 4, pack at\n pack pack,\nfn f(x) = x"};
    for (int i = 0; i < COUNT_OF(exports); i++) {
        const char *source = format_text(test_context(),
                                         "kernel pack(pack: f32[K], at: f32[N, K]) -> (y: f32[N]) "
                                         "{ y[j] = sum(k: pack[k] * at[j, k]) }\n"
                                         "export mm = pack %s",
                                         exports[i]);
        Request request = request_of_text(test_context(), source, "");
        assert_true(request_packs(&request, "pack") && request_packs(&request, "at"));
        assert_int_equal(request.bindings.count, 1);
    }
}

static void what_cannot_be_packed_is_named(void **state)
{
    (void)state;
    static const char *const refusals[][2] = {
        {"export e = linear pack w", "'e' cannot pack 'w': there is no such input"},
        {"export e = linear pack bias", "it is not an input of a product"},
        {"export e = linear pack bias", "it can pack x, weight"},
        {"export e = linear pack y", "only an input can be packed"},
        {"export e = rms_norm pack eps", "it is a scalar"},
        {"export e = add pack a", "and it has none"},
        {"export e = linear pack x, x", "'x' is packed twice"},
        {"export e = linear pack 3", "expected a name"},
        {"export e = linear pack x; export e_x_size = neg", "would define 'e_x_size' twice"},
    };
    for (int i = 0; i < COUNT_OF(refusals); i++)
        assert_refused(KILN("gen", "-e", refusals[i][0], "-o", "."), 1, refusals[i][1]);
    assert_refused(KILN("gen", "linear", "--pack", "x", "--bind", "torch", "-o", "."), 1,
                   "packs 'x', which --bind torch cannot take");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_column_operand_is_interleaved),
        cmocka_unit_test(pack_is_a_clause_and_still_a_name),
        cmocka_unit_test(what_cannot_be_packed_is_named),
        cmocka_unit_test(each_target_declares_its_packer),
        cmocka_unit_test(a_caller_packs_once_and_may_move_the_result),
        cmocka_unit_test(run_packs_by_itself),
        cmocka_unit_test(records_tell_packed_from_plain),
        cmocka_unit_test(neon_packs_and_multiplies),
        ON_DEVICE(short_tiles_take_the_last_rows, cpu),
        ON_EVERY_DEVICE(results_agree_with_the_interpreter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
