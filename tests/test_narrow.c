/* Integer arithmetic in lanes of 8 and 16 bits: each section's results against the interpreter's,
 * and the instructions that it takes. */
#include "support/invent.h"
#include "support/language.h"
#include "support/sections.h"

#include <string.h>

#include "base/text.h"
#include "interp/interp.h"

/* Every pair of bytes, or every 16-bit value, and then a tail. */
enum { ELEMENTS = 65536 + 37 };

/* y[i], and what AVX2 should do it with. */
static const struct Formula {
    const char *from, *to, *value, *instruction;
} formulas[] = {
    {"u8", "u8", "minimum(a[i] + b[i], 255)", "_mm256_adds_epu8"},
    {"u16", "u16", "maximum(a[i] - b[i], 0)", "_mm256_subs_epu16"},
    {"i8", "i8", "clamp(a[i] - b[i], -128, 127)", "_mm256_subs_epi8"},
    {"i16", "i16", "clamp(a[i] + b[i], -32768, 32767)", "_mm256_adds_epi16"},
    {"i8", "u8", "abs(a[i] - b[i])", "_mm256_max_epi8"},
    {"i16", "u16", "abs(a[i]) ^ abs(a[i] - b[i])", "_mm256_abs_epi16"},
    {"u8", "u8", "(1 + a[i] + b[i]) // 2", "_mm256_avg_epu8"},
    {"i8", "i8", "((a[i] + b[i] + 1) >> 1) - 3 * ((a[i] + b[i]) >> 1) + (a[i] >> 3) * b[i]",
     "average_up_i8x32"},
    {"u16", "u16", "(a[i] + b[i]) >> 1", "average_down_u16x16"},
    {"i16", "i16", "minimum((a[i] * b[i] + 16384) >> 15, 32767)", "mul_q15_saturating_i16x16"},
    {"i16", "i16", "(a[i] * b[i] + 16384) >> 15", "_mm256_mulhrs_epi16"},
    {"u8", "u8", "clamp((((a[i] - b[i]) * 14369 + 8192) >> 14) + 128, 0, 255)",
     "_mm256_mulhrs_epi16"},
    {"i16", "i16", "(a[i] * b[i] + 65536) >> 17", "_mm256_mulhi_epi16"},
    {"u16", "u16", "(u32(a[i]) * u32(b[i])) >> 16", "_mm256_mulhi_epu16"},
    {"u16", "u16", "(a[i] * b[i]) >> 17", NULL},
    {"u8", "u8", "(a[i] * b[i] + (255 - a[i]) * 200 + 127) // 255", "_mm256_mulhi_epu16"},
    {"u16", "u16", "a[i] // 7 + b[i] % 10", "_mm256_mulhi_epu16"},
    {"i16", "i16", "a[i] // 100 - b[i] % 7", "_mm256_mulhi_epu16"},
    {"u16", "u16", "(2 * a[i] + b[i] + 1) // 3", "guess"},
    {"u16", "u16", "(a[i] * 3000 + b[i] * 20000 + 77) >> 15", "_mm256_madd_epi16"},
    {"i16", "u8", "clamp((a[i] * 77 - b[i] * 150) // 1000, 3, 250)", "_mm256_packs_epi32"},
    {"u16", "u8", "minimum(a[i], 255) + where(a[i] < b[i], 1, 0)", "_mm256_packus_epi16"},
    {"u8", "u8", "where(a[i] > s and not a[i] == b[i] or b[i] < 9, a[i], 255 - b[i])",
     "if_less_i16x16"},
    {"i8", "bool", "a[i] <= b[i]", "if_less_i8x32"},
    {"u8", "i16", "(a[i] << 7) - (b[i] >> s)", "_mm256_srli_epi16"},
    {"u8", "u8", "SQUARES[a[i] >> 4] + SQUARES[b[i]]", "_mm256_shuffle_epi8"},
    {"u8", "i16", "CUBES[a[i] & 31]", "zip_low_u8x32"},
    {"u8", "u8", "t[a[i]]", "look_up_u8x32"},
    {"u8", "u8", "a[i] >> (b[i] & 7)", "narrow_saturating_u8x32"},
    {"i32", "i32", "a[i] // 7 + b[i] % 1000 + (a[i] & 0xffffff) // 641", "floordiv_by_i32x8"},
    {"u32", "u32", "a[i] // 7 + b[i] % 4294967295 + b[i] // 3", "quot_by_u32x8"},
};

/* Rows, channels and windows. */
static const char *const images[] = {
    "(x: u8[H, W, 3]) -> (y: u8[H, W, 3]) { l[i, j] = (4899 * x[i, j, 0] + 9617 * x[i, j, 1] + "
    "1868 * x[i, j, 2] + 8192) >> 14; y[i, j, 0] = l[i, j]; y[i, j, 1] = x[i, j, 2] - l[i, j]; "
    "y[i, j, 2] = x[i, j, 0] }",
    "(x: i16[H, W, 3], m: u8[H, W]) -> (y: i16[H, W, 3]) { y[i, j, c] = x[i, j, 2 - c] + m[i, j] }",
    "(x: i8[H, W, 4]) -> (y: i16[H, W, 2]) { y[i, j, c] = x[i, j, c] * x[i, j, c + 2] }",
    "(x: u16[H, W, 2]) -> (y: u8[H, W, 4]) { y[i, j, c] = x[i, j, c // 2] >> 8 * (c % 2) }",
    "(x: u8[W]) -> (y: i8[2 * W]) { y[i] = ((x[i // 2] >> 4 * (i % 2)) & 15) - 8 }",
    "(x: u8[2 * H, 2 * W + 1]) -> (y: u8[H, W]) "
    "{ y[i, j] = (sum(u < 2, v < 3: x[2 * i + u, 2 * j + v]) + 3) // 6 }",
    "(x: u8[H, W] edge clamp) -> (y: u8[H, W]) "
    "{ y[i, j] = min(u < 3, v < 3: x[i + u - 1, j + v - 1]) }",
    "(x: u8[H, W] edge zero) -> (y: u8[H, W]) "
    "{ y[i, j] = sum(u < 2, v < 17: x[i + u, j + v - 8]) // 34 }",
    "(x: u16[H + 2, W + 2]) -> (y: u16[H, W]) { b[i, j < W] = sum(v < 3: x[i, j + v]) // 3; "
    "y[i < H, j] = sum(u < 3: b[i + u, j]) // 3 }",
    "(x: u8[H + 4, W + 4]) -> (y: u8[H, W]) { b[i, j < W] = sum(v < 5: SQUARES[v + 1] * x[i, j + "
    "v]); "
    "y[i < H, j] = (sum(u < 5: SQUARES[5 - u] * b[i + u, j]) + 1512) // 3025 }",
    "(x: i16[W + 4], t: i16[5]) -> (y: i16[W]) "
    "{ y[i] = clamp((sum(k: t[k] * x[i + k]) + 16384) >> 15, -32768, 32767) }",
    "(x: u8[H + 2, W + 2]) -> (y: u8[H, W]) { lo[i < H, j] = min(u < 3: x[i + u, j]); "
    "hi[i < H, j] = max(u < 3: x[i + u, j]); md[i < H, j] = mid(x[i, j], x[i + 1, j], x[i + 2, "
    "j]); "
    "y[i, j < W] = mid(max(v < 3: lo[i, j + v]), mid(md[i, j], md[i, j + 1], md[i, j + 2]), "
    "min(v < 3: hi[i, j + v])) }",
    "(x: u8[H + 2, W + 2]) -> (y: u8[H, W]) { y[i, j] = max(v < 3: min(u < 3: x[i + u, j + v])) }",
    "(x: u8[H, W, 3] edge mirror) -> (y: u8[H, W, 3]) "
    "{ y[i, j, c] = (x[i - 2, j - 1, c] + x[i - 2, j + 1, c] + 2 * (x[i + 1, j - 1, c] + x[i + 1, "
    "j + 1, c])) // 6 }",
    "(x: bool[H, W], inout y: u8[H, W]) { y[i, j] = where(x[i, j], y[i, j] + 1, 7) }",
};

static const char tables[] =
    "const SQUARES[n < 16]: u8 = n * n\n"
    "const CUBES[n < 32] = n * n * n - 9000\n"
    "fn mid(a, b, c) = maximum(minimum(a, b), minimum(maximum(a, b), c))\n";

static const char *formula_source(Context *ctx, const struct Formula *formula)
{
    return format_text(ctx,
                       "%skernel k(a: %s[N], b: %s[N], t: u8[256], s: i32 = 3) -> (y: %s[N]) "
                       "{ y[i] = %s }",
                       tables, formula->from, formula->from, formula->to, formula->value);
}

/* A third are at or beside the ends of their type, or of a narrower one. */
static Value some_integer(Random *random, Type type)
{
    uint64_t bits = random_next(random);
    if (random_below(random, 3) == 0)
        bits = (UINT64_C(1) << (8 * random_below(random, 5) + 7 + random_below(random, 2))) - 1 +
               (uint64_t)random_below(random, 3);
    return value_decode(type == TYPE_BOOL ? bits & 1 : bits, type);
}

static Arguments *random_arguments(Context *ctx, const Kernel *kernel, Config sizes, Random *random)
{
    Arguments *arguments = arguments_new(ctx, kernel);
    EACH (size, kernel->sizes)
        arguments_set_size(ctx, arguments, (*size)->name, config_get(sizes, (*size)->name, 0));
    arguments_complete(ctx, arguments,
                       (Setup){GUARD_PAGE_AFTER, .poison = true, FILL_PLAIN, random_next(random)});
    EACH_ARGUMENT (argument, arguments) {
        const Tensor *tensor = argument->tensor;
        for (size_t i = 0; tensor && tensor->role != ROLE_OUTPUT &&
                           i < argument->buffer.bytes / (size_t)type_info[tensor->type].bytes;
             i++)
            element_set(argument->buffer.data, tensor->type, (int64_t)i,
                        some_integer(random, tensor->type));
    }
    return arguments;
}

/* `a` counts through its type, and so do a and b together if they are bytes. The ends meet
 * themselves. */
static void count_through(const Arguments *arguments)
{
    const Argument *a = &arguments->params[0], *b = &arguments->params[1];
    Type type = a->tensor->type;
    for (int i = 0; i < 65536 && type_is_narrow(type); i++) {
        element_set(a->buffer.data, type, i, value_decode((uint64_t)i, type));
        if (type_info[type].bytes == 1 || i % 32768 == 0 || i % 32768 == 32767)
            element_set(b->buffer.data, type, i,
                        value_decode((uint64_t)i >> (type_info[type].bytes == 1 ? 8 : 0), type));
    }
}

typedef struct Trials {
    EntryPoints entries;
    SectionCalls calls;
} Trials;

static const Kernel *add_kernel(Context *ctx, Trials *trials, const char *source)
{
    const Kernel *kernel = instantiate_text(ctx, source, "");
    PUSH(ctx, trials->entries,
         (EntryPoint){kernel, format_text(ctx, "k%d", trials->entries.count)});
    return kernel;
}

static Arguments *add_call(Context *ctx, Trials *trials, const char *sizes, Random *random)
{
    int entry = trials->entries.count - 1;
    Arguments *arguments = random_arguments(ctx, trials->entries.items[entry].kernel,
                                            config_parse(ctx, sizes), random);
    PUSH(ctx, trials->calls, (SectionCall){entry, arguments});
    return arguments;
}

/* On each section with narrow lanes, but for those that would need Bochs. */
static void check_trials(Context *ctx, const Trials *trials)
{
    const Device *cpu = device_pick(ctx, TARGET_C, NULL);
    const Reference **references = NEW_ARRAY(ctx, const Reference *, trials->calls.count);
    for (int i = 0; i < trials->calls.count; i++)
        references[i] = reference_new(ctx, trials->calls.items[i].arguments, (ReferenceOptions){0});
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        bool is_quick = isa > ISA_AVX2 ? has_section(isa) : cpu->isas >> isa & 1;
        if (isa >= ISA_VECTOR || !is_quick)
            continue;
        SectionCalls calls = {0};
        EACH (call, trials->calls)
            PUSH(ctx, calls,
                 (SectionCall){call->entry,
                               arguments_copy(ctx, call->arguments, (Setup){GUARD_PAGE_AFTER})});
        section_run(ctx, isa, 0, trials->entries, calls);
        for (int i = 0; i < calls.count; i++) {
            const char *mismatch = reference_mismatch(ctx, references[i], calls.items[i].arguments);
            if (mismatch)
                fail_test("on %s, %s\n%s", isa_names[isa], mismatch,
                          calls.items[i].arguments->kernel->source);
        }
    }
}

static void formulas_are_exact_on_every_input(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Random random = {test_seed()};
    Trials trials = {0};
    for (int i = 0; i < COUNT_OF(formulas); i++) {
        add_kernel(ctx, &trials, formula_source(ctx, &formulas[i]));
        count_through(add_call(ctx, &trials, format_text(ctx, "N=%d", ELEMENTS), &random));
    }
    check_trials(ctx, &trials);
}

static void formulas_take_their_instructions(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(formulas); i++) {
        put_file("k.kiln", formula_source(test_context(), &formulas[i]));
        output_of(KILN("gen", "k.kiln:k", "--isa", "avx2", "-o", "."));
        if (formulas[i].instruction && !strstr(get_file("k.c"), formulas[i].instruction))
            fail_test("%s is not done with %s", formulas[i].value, formulas[i].instruction);
    }
}

/* The widths are below, at and just above a step of some section. */
static void images_are_exact_at_any_width(void **state)
{
    (void)state;
    static const int widths[] = {15, 16, 33, 64, 65, 66, 131};
    Context *ctx = test_context();
    Random random = {test_seed()};
    Trials trials = {0};
    for (int i = 0; i < COUNT_OF(images); i++) {
        add_kernel(ctx, &trials, format_text(ctx, "%skernel k%s", tables, images[i]));
        for (int w = 0; w < COUNT_OF(widths); w++)
            add_call(ctx, &trials, format_text(ctx, "H=%d,W=%d", 1 + 3 * w, widths[w]), &random);
    }
    check_trials(ctx, &trials);
}

static void invented_kernels_are_exact(void **state)
{
    (void)state;
    enum { KERNELS = 4 };
    Context *ctx = test_context();
    Random random = {test_seed()};
    Trials trials = {0};
    for (int i = 0; i < KERNELS; i++) {
        add_kernel(ctx, &trials, invent_narrow(ctx, &random).source);
        add_call(ctx, &trials, "M=5,N=333", &random);
    }
    check_trials(ctx, &trials);
}

/* C passes it as an int32_t, and nothing narrows that. */
static void a_scalar_may_be_outside_its_type(void **state)
{
    (void)state;
    static const int32_t weights[] = {0, 77, 255, 256, -1, INT32_MAX};
    static const char source[] = "kernel k(m: u8, a: u8[W], b: u8[W]) -> (y: u8[W]) "
                                 "{ y[i] = (a[i] * m + b[i] * (255 - m) + 127) // 255 }";
    Context *ctx = test_context();
    Random random = {test_seed()};
    Trials trials = {0};
    add_kernel(ctx, &trials, source);
    for (int i = 0; i < COUNT_OF(weights); i++)
        add_call(ctx, &trials, "W=200", &random)->params[0].value.integer = weights[i];
    check_trials(ctx, &trials);
    put_file("k.kiln", source);
    output_of(KILN("gen", "k.kiln", "--isa", "avx2", "-o", "."));
    assert_contains(get_file("k.c"), "_mm256_mulhi_epu16");
}

static void a_line_buffer_is_as_narrow_as_its_values(void **state)
{
    (void)state;
    put_file("k.kiln", format_text(test_context(), "%skernel k%s", tables, images[9]));
    assert_contains(output_of(KILN("show", "k.kiln", "--stage", "block", "--isa", "avx2")),
                    "local b_rows: i16[");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(formulas_are_exact_on_every_input),
        cmocka_unit_test(formulas_take_their_instructions),
        cmocka_unit_test(images_are_exact_at_any_width),
        cmocka_unit_test(invented_kernels_are_exact),
        cmocka_unit_test(a_scalar_may_be_outside_its_type),
        cmocka_unit_test(a_line_buffer_is_as_narrow_as_its_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
