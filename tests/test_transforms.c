/* batch and check, and how the command applies transformations. */
#include "support/support.h"

#include <string.h>

#include "interp/interp.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "support/devices.h"
#include "support/invent.h"
#include "support/language.h"
#include "transform/transform.h"

static const char faulty[] =
    "fn steps(a, b) {\n"
    "    n = 0\n"
    "    while b > -1 and b != 1 { a = a // b; b = b - 2; n += 1 }\n"
    "    return a + n\n"
    "}\n"
    "kernel take(x: f32[N], ids: i64[M, K], d: i32[M]) -> (y: f32[M], z: i32[M]) {\n"
    "    y[i] = sum(k: where(ids[i, k] != -1, x[ids[i, k]], 0))\n"
    "    assert x[j] > 0, \"positive\"\n"
    "    z[i] = 100 // d[i] + steps(7, d[i])\n"
    "}\n"
    "kernel tiles(x: i32[P, N], pages: i64[R]) -> (y: i32[R, N]) {\n"
    "    tune W in {4, 8}; grid r < R, p < cdiv(N, W) {\n"
    "        view xt = x[pages[r], p * W :+ W]\n"
    "        view yt = y[r, p * W :+ W]\n"
    "        for b < 2 { yt[i] = 60 // (xt[i] * (1 - b) + b * (xt[i] - 9)) }\n"
    "    }\n"
    "}\n"
    "kernel ragged(lengths: i64[M], ids: i64[M, K], inout bins: i32[N]) {\n"
    "    bins[ids[i, k]] += 1 for i < M, k < lengths[i]\n"
    "}\n"
    "kernel turns(x: i32[N] edge zero, starts: i32[M + 1]) -> (y: i32[N], z: i32[M]) {\n"
    "    y[i] = x[i + 3] + x[where(i > 1, i - 9, -1)]\n"
    "    for 2 <= t < N { y[i] += 9 // (x[t] - i) for t <= i < N }\n"
    "    z[i] = sum(starts[i] <= k < starts[i + 1]: y[k])\n"
    "}\n"
    "const LEVELS = [3, 5, 7]; struct Pair { q: u8[2] }\n"
    "fn level(n) = LEVELS[n] + LEVELS[n + 1]\n"
    "fn outer(n) { if n > 9 { return 0 }; return level(n) }\n"
    "kernel looks(w: Pair[N], at: i32[N]) -> (y: i32[N]) { y[i] = outer(w[i].q[at[i]]) }\n"
    "kernel again(at: i32[N], inout y: i32[N]) {\n"
    "    for t < 3 { grid p < N { y[p] += 60 // (at[p] - t) } }\n"
    "}\n";

static const char *const faulty_names[] = {"take", "tiles", "ragged", "turns", "looks", "again"};

static const struct Trial {
    int kernel;
    const char *inputs[3];
    int line; /* 0 if nothing is wrong */
    const char *message;
} trials[] = {
    {0, {"[1,2]", "[[0,-1],[1,1]]", "[1,3]"}},
    {0,
     {"[1,-2]", "[[0,-1],[1,5],[7,0]]", "[0,1,1]"},
     7,
     "subscript 0 of 'x' is out of range: it is 5, in a dimension of 2, at i = 1, k = 1"},
    {0,
     {"[1,-2.5,0]", "[[0]]", "[0]"},
     8,
     "an assertion failed: positive; 'x' holds -2.5, at j = 1"},
    {0, {"[1]", "[[0],[0],[0]]", "[1,0,0]"}, 9, "integer division by zero, from 'd', at i = 1"},
    {0, {"[1]", "[[0],[0],[0]]", "[3,5,4]"}, 9, "integer division by zero in 'steps', at i = 2"},
    {1, {"[[1,2,3,4,5]]", "[0,0]"}},
    {1,
     {"[[1,2,3,4,5]]", "[0,0,-3,8]"},
     15,
     "subscript 0 of 'x' is out of range: it is -3, in a dimension of 1, at r = 2, p = 0, b = 0, "
     "i = 0"},
    {1,
     {"[[1,1,1,1,1,1],[1,1,1,1,1,9],[0,1,1,1,1,1]]", "[0,1,2]"},
     15,
     "integer division by zero, from 'x', at r = 1, p = 1, b = 1, i = 1"},
    {2, {"[1,0]", "[[0,9],[9,9]]", "[0,0]"}},
    {2,
     {"[1,2]", "[[0,9],[1,2]]", "[0,0]"},
     19,
     "subscript 0 of 'bins' is out of range: it is 2, in a dimension of 2, at i = 1, k = 1"},
    {2,
     {"[3]", "[[0,1]]", "[0,0]"},
     19,
     "subscript 1 of 'ids' is out of range: it is 2, in a dimension of 2, at i = 0, k = 2"},
    {3, {"[9,9,9,9]", "[0,4]"}},
    {3, {"[0,1,4,3,9]", "[0,0]"}, 23, "integer division by zero, from 'x', at t = 2, i = 4"},
    {3,
     {"[9,9,9]", "[0,2,5]"},
     24,
     "subscript 0 of 'y' is out of range: it is 3, in a dimension of 3, at i = 1, k = 3"},
    {4, {"[[1,200]]", "[1]"}},
    {4,
     {"[[1,0],[0,2]]", "[0,1]"},
     29,
     "subscript 0 of 'LEVELS' is out of range in 'outer': it is 3, in a dimension of 3, at i = 1"},
    {4,
     {"[[1,0]]", "[2]"},
     29,
     "subscript 0 of 'w.q' is out of range: it is 2, in a dimension of 2, at i = 0"},
    {5, {"[2,1,9,1]", "[0,0,0,0]"}, 31, "integer division by zero, from 'at', at t = 1, p = 1"},
};

static Kernel *checked_kernel(Context *ctx, const char *name)
{
    return instantiate_text(ctx, format_text(ctx, "%sexport %s_ = check(%s)", faulty, name, name),
                            "");
}

static Arguments *trial_arguments(Context *ctx, const Kernel *kernel, const struct Trial *trial)
{
    Arguments *arguments = arguments_new(ctx, kernel);
    for (int i = 0; i < COUNT_OF(trial->inputs) && trial->inputs[i]; i++) {
        const Tensor *tensor = kernel->params.items[i].tensor;
        Array array = array_parse(ctx, trial->inputs[i], tensor->type);
        arguments_give(ctx, arguments, tensor->name, &array);
    }
    arguments_complete(ctx, arguments, (Setup){.guard = GUARD_PAGE_AFTER, .poison = true});
    return arguments;
}

static void give_verdict(Context *ctx, void *data)
{
    const Arguments *arguments = data;
    check_verdict(ctx, arguments->kernel, arguments_record(arguments));
}

static void assert_verdict(Context *ctx, Arguments *arguments, const struct Trial *trial)
{
    bool passes = context_try(ctx, give_verdict, arguments);
    assert_string_equal(passes ? "" : ctx->error.message, trial->line ? trial->message : "");
    assert_int_equal(passes ? 0 : position_line(ctx->error.position), trial->line);
}

static void the_interpreter_finds_the_first_fault(void **state)
{
    (void)state;
    Context *ctx = test_context();
    for (const struct Trial *trial = trials; trial < trials + COUNT_OF(trials); trial++) {
        Arguments *arguments =
            trial_arguments(ctx, checked_kernel(ctx, faulty_names[trial->kernel]), trial);
        interp_run(ctx, arguments, (Config){0});
        assert_verdict(ctx, arguments, trial);
    }
}

static void run_on(Context *ctx, const Device *device, Call call, Arguments *arguments)
{
    Resident *resident = resident_new(ctx, device, arguments);
    call_run(ctx, call, resident);
    resident_download(ctx, resident);
}

static void devices_find_the_first_fault(void **state)
{
    Context *ctx = test_context();
    const Device *device = devices_under_test(state).items[0];
    EntryPoints entries = {0};
    for (int i = 0; i < COUNT_OF(faulty_names); i++) {
        const Kernel *kernel = checked_kernel(ctx, faulty_names[i]);
        PUSH(ctx, entries, (EntryPoint){kernel, kernel->name});
    }
    const Loaded *loaded = load_entries(ctx, device, entries);
    for (const struct Trial *trial = trials; trial < trials + COUNT_OF(trials); trial++) {
        Arguments *arguments = trial_arguments(ctx, entries.items[trial->kernel].kernel, trial);
        run_on(ctx, device, (Call){loaded, trial->kernel, 2}, arguments);
        assert_verdict(ctx, arguments, trial);
    }
}

static void a_caller_reads_the_record(void **state)
{
    (void)state;
    put_file("faulty.kiln", faulty);
    output_of(KILN("gen", "faulty.kiln:take", "--check", "--isa", "portable", "-o", "."));
    put_file("main.c",
             "#include <stdio.h>\n#include \"take_check.h\"\n"
             "int main(void) {\n"
             "    float x[] = {1, -2.5f}, y[1]; int64_t ids[] = {1}; int32_t d[] = {1}, z[1];\n"
             "    kiln_check c;\n"
             "    int failed = take_check(x, ids, d, y, z, 2, 1, 1, &c);\n"
             "    printf(\"%d|%d|%s|%s|%g|%d|%s|%d|%s|\", failed, c.line, c.text, c.tensor,\n"
             "           c.number, c.rank, c.indices, (int)c.index[0], c.source);\n"
             "    printf(\"%d|\", take_check(x, ids, d, y, z, 2, 1, 1, NULL));\n"
             "    x[1] = 4;\n"
             "    failed = take_check(x, ids, d, y, z, 2, 1, 1, &c);\n"
             "    printf(\"%d|%d|%g\", failed, (int)c.site, y[0]);\n"
             "}\n");
    output_of(CAPTURE("cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "main.c",
                      "take_check.c", "-lm", "-o", "main"));
    assert_string_equal(output_of(CAPTURE("./main")),
                        "3|8|an assertion failed: positive|x|-2.5|1|j|"
                        "1|assert x[j] > 0, \"positive\"|3|0|0|4");
}

/* ---- Random kernels ---- */

static Request with_transform(Context *ctx, Request request, Transform transform)
{
    request.transforms.capacity = request.transforms.count; /* so that the list is copied */
    PUSH(ctx, request.transforms, transform);
    return request;
}

static Arguments *invent_arguments(Context *ctx, const Kernel *kernel, Setup setup)
{
    Arguments *arguments = arguments_new(ctx, kernel);
    for (int axis = 0; axis < AXES; axis++)
        EACH (size, kernel->sizes)
            if (same_text((*size)->name, axis_names[axis]))
                arguments_set_size(ctx, arguments, axis_names[axis], 5 + 2 * axis);
    arguments_complete(ctx, arguments, setup);
    return arguments;
}

/* Of a tensor that the plain kernel has as `tensor`: all of it, if it is not batched. */
static Array batch_member(Context *ctx, const Argument *argument, const Tensor *tensor, int member)
{
    Array array = arguments_read(ctx, argument);
    if (argument->tensor->rank == tensor->rank)
        return array;
    array.rank--;
    memmove(array.dims, array.dims + 1, (size_t)array.rank * sizeof *array.dims);
    array.data = (char *)array.data + (size_t)member * array_bytes(&array);
    return array;
}

static Arguments *member_arguments(Context *ctx, const Kernel *plain, const Arguments *batch,
                                   int member)
{
    Arguments *alone = arguments_new(ctx, plain);
    for (int i = 0; i < plain->params.count; i++) {
        const Argument *argument = &batch->params[i];
        const Var *scalar = argument->scalar;
        Array array = scalar ? array_new(ctx, scalar->type, 0, NULL)
                             : batch_member(ctx, argument, plain->params.items[i].tensor, member);
        if (scalar)
            element_set(array.data, scalar->type, 0, argument->value);
        arguments_give(ctx, alone, argument_name(argument), &array);
    }
    for (int i = 0; i < batch->kernel->sizes.count; i++)
        EACH (size, plain->sizes)
            if (same_text((*size)->name, batch->kernel->sizes.items[i]->name))
                arguments_set_size(ctx, alone, (*size)->name, batch->sizes[i]);
    arguments_complete(ctx, alone, (Setup){0});
    return alone;
}

enum { MEMBERS = 3 };

/* Of all the tensors for an even seed, and of the first input for an odd one. */
static Request batched_request(Context *ctx, Request request, uint64_t seed)
{
    Transform batch = {TRANSFORM_BATCH};
    Declareds parameters = request_parameters(ctx, &request);
    if (seed % 2 && parameters.items[0].is_tensor)
        PUSH(ctx, batch.operands, parameters.items[0].name);
    request = with_transform(ctx, request, batch);
    PUSH(ctx, request.bindings, (Binding){"BATCH", format_text(ctx, "%d", MEMBERS)});
    return request;
}

static void compare_with_loop(Context *ctx, void *data)
{
    uint64_t seed = *(const uint64_t *)data;
    Invention invention = (seed < 100 ? invent : invent_forms)(ctx, &(Random){seed});
    Request request = invention_request(ctx, &invention);
    const Kernel *plain = transform_request(ctx, &request);
    request = batched_request(ctx, request, seed);
    if (seed % 3 == 0)
        request = with_transform(ctx, request, (Transform){TRANSFORM_CHECK});
    const Kernel *batched = transform_request(ctx, &request);
    verify_tensor_ir(ctx, batched, "a test");
    instantiate_text(ctx, kernel_source_text(ctx, batched), "");

    Arguments *before = invent_arguments(ctx, batched, (Setup){.fill = FILL_PLAIN, .seed = seed});
    Arguments *after = arguments_copy(ctx, before, (Setup){0});
    interp_run(ctx, after, (Config){0});
    for (int member = 0; member < MEMBERS; member++) {
        Arguments *alone = member_arguments(ctx, plain, before, member);
        interp_run(ctx, alone, (Config){0});
        EACH_ARGUMENT (argument, alone) {
            if (!argument_is_written(argument))
                continue;
            Array expected = arguments_read(ctx, argument);
            Array actual = batch_member(ctx, arguments_find(after, argument_name(argument)),
                                        argument->tensor, member);
            if (!same_text(array_text(ctx, &actual), array_text(ctx, &expected)))
                fail_test("seed %d: '%s' differs in %s", (int)seed, expected.name,
                          invention.source);
        }
    }
}

static void a_batch_is_the_kernel_in_a_loop(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 160; seed++)
        context_scoped(test_context(), compare_with_loop, &seed);
}

static void checked_batches_agree_with_the_interpreter(void **state)
{
    Context *ctx = test_context();
    const Device *device = devices_under_test(state).items[0];
    EntryPoints entries = {0};
    for (uint64_t seed = 100 * (uint64_t)device->kind; entries.count < 2; seed++) {
        Invention invention = invent(ctx, &(Random){seed});
        Request request = batched_request(ctx, invention_request(ctx, &invention), seed);
        request = with_transform(ctx, request, (Transform){TRANSFORM_CHECK});
        request.export_name = format_text(ctx, "seed%d", (int)seed);
        const Kernel *kernel = transform_request(ctx, &request);
        if (kernel->sites.count == 1 && (device->has_f64 || !strstr(invention.source, "f64")))
            PUSH(ctx, entries, (EntryPoint){kernel, kernel->name});
    }
    const Loaded *loaded = load_entries(ctx, device, entries);
    for (int i = 0; i < 2 * entries.count; i++) {
        const Kernel *kernel = entries.items[i / 2].kernel;
        Setup setup = {GUARD_PAGE_AFTER, .poison = true, .fill = i % 2 ? FILL_SPECIAL : FILL_PLAIN};
        Arguments *arguments = invent_arguments(ctx, kernel, setup);
        const Reference *reference =
            reference_new(ctx, arguments, (ReferenceOptions){.flushes = device->flushes});
        run_on(ctx, device, (Call){loaded, i / 2, 2}, arguments);
        const char *mismatch = reference_mismatch(ctx, reference, arguments);
        if (mismatch)
            fail_test("%s: %s in %s", kernel->name, mismatch, kernel->source);
    }
}

/* ---- The command ---- */

static void only_what_depends_on_the_batch_gains_a_dimension(void **state)
{
    (void)state;
    const char *source = "kernel k(w: f32[N], x: f32[M, N] strides [ld, 1]) -> (y: f32[M]) {"
                         "e[j] = exp(w[j]); t[i, j] = x[i, j] * e[j]; y[i] = sum(j: t[i, j]) }";
    const char *text = output_of(KILN("show", "--batch=x", "-e", source));
    assert_contains(text,
                    "k_batch(w: f32[N], x: f32[BATCH, M, N] strides [x_batch_stride, ld, 1])");
    assert_contains(text, "local e: f32[N]");
    assert_contains(text, "local t: f32[BATCH, M, N]");
}

static void signatures_follow_the_transformations(void **state)
{
    (void)state;
    put_file("set.kiln", "export twice = batch(batch(rms_norm, x)) with BATCH2 = 4\n"
                         "export safe = batch(check(floor_divide)) with T = i32\n");
    output_of(KILN("gen", "set.kiln", "-o", "."));
    const char *header = get_file("set.h");
    assert_contains(header, "twice = batch(batch(rms_norm, x)), with");
    assert_contains(header, "f32[4, BATCH, M, N]");
    assert_contains(header, "f32[4, N]");
    assert_contains(header, "int64_t BATCH, int64_t N,");
    assert_contains(header, "kiln_check *check);");
    output_of(KILN("gen", "gelu", "--batch", "-D", "BATCH=2", "-o", "."));
    assert_contains(get_file("gelu_batch_f32.h"),
                    "int gelu_batch_f32(const float *x, float *y, int64_t N);");
    assert_lacks(get_file("gelu_batch_f32.h"), "kiln_check");
}

#define INTERPRET(...) KILN("run", "-t", "interp", __VA_ARGS__)

static void run_takes_the_transformed_arguments(void **state)
{
    (void)state;
    assert_string_equal(output_of(INTERPRET("add", "--batch=b", "[[1],[2]]", "[[10,20]]")),
                        "[[[11.0, 21.0],\n  [12.0, 22.0]]]\n");
    assert_string_equal(output_of(INTERPRET("add", "--batch", "--check", "[1,2]", "[3,4]")),
                        "[4.0, 6.0]\n");
    assert_string_equal(output_of(INTERPRET("mul", "--jvp", "[2]", "[1]", "[3]", "[10]")),
                        "y = [6.0]\ny_dot = [23.0]\n");
    assert_string_equal(
        output_of(INTERPRET("square", "--vjp", "--batch=y_grad", "[2,3]", "[[1,0],[0,1]]")),
        "[[4.0, 0.0],\n [0.0, 6.0]]\n");
    const char *flags =
        "kernel k(m: bool[N]) -> (y: bool[N]) { y[i] = where(i > 0, m[i - 1], m[i]) }";
    assert_string_equal(output_of(INTERPRET("--check", "-e", flags, "[true,false,false]")),
                        "[true, true, false]\n");
    const char *beyond = "kernel k(x: f32[N], at: i64[N]) -> (y: f32[N]) { grid p < cdiv(N, 2) {"
                         "view xt = x[2 * p :+ 2]; view yt = y[2 * p :+ 2]; yt[i] = xt[at[p]] } }";
    assert_refused(INTERPRET("--check", "-e", beyond, "[1,2,3]", "[2,0,0]"), 1,
                   "subscript 0 of 'x' is outside its view");
    const char *ragged = "kernel k(at: i32[M + 1], x: f32[N]) -> (y: f32[M]) { y[i] = sum(at[i] <= "
                         "k < at[i + 1]: x[k]) }";
    assert_refused(INTERPRET("--batch", "--check", "-e", ragged, "[[0,1],[1,3]]", "[[1,2],[3,4]]"),
                   1, "at batch = 1, i = 0, k = 2");
    const char *sliced =
        "kernel next(x: f32[N] edge zero) -> (y: f32[N]) { y[i] = x[i + 1] }\n"
        "kernel k(x: f32[4]) -> (y: f32[2]) { y = next(x[1 :+ 2]) }\nexport e = check(k)";
    assert_string_equal(output_of(INTERPRET("-e", sliced, "[1,2,3,4]")), "[3.0, 0.0]\n");
    assert_contains(output_of(INTERPRET("sort", "--check", "--config",
                                        "DIGIT_BITS=4,RUN=32,LANES=128", "[[3,1,2]]")),
                    "[[1.0, 2.0, 3.0]]");
    assert_refused(INTERPRET("remainder", "--dtype", "i32", "--check", "[1,2]", "[3,0]"), 1,
                   "integer division by zero");
    assert_refused(INTERPRET("add", "--batch=c", "[1]", "[1]"), 1, "no tensor called 'c'");
    assert_refused(KILN("show", "add", "--batch", "-D", "BATCH=-1"), 1, "not negative");
    assert_refused(KILN("show", "neg", "--batch", "--shape", "x=2,2,2,2,2,2,2,2"), 1,
                   "rank is limited to 8");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_interpreter_finds_the_first_fault),
        ON_EVERY_DEVICE(devices_find_the_first_fault),
        cmocka_unit_test(a_caller_reads_the_record),
        cmocka_unit_test(a_batch_is_the_kernel_in_a_loop),
        ON_EVERY_DEVICE(checked_batches_agree_with_the_interpreter),
        cmocka_unit_test(only_what_depends_on_the_batch_gains_a_dimension),
        cmocka_unit_test(signatures_follow_the_transformations),
        cmocka_unit_test(run_takes_the_transformed_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
