#include "runs.h"

#include "interp/interp.h"
#include "ir/print.h"

void check_run(const Run *run, const Kernel *kernel)
{
    Context *ctx = test_context();
    Arguments *arguments = arguments_new(ctx, kernel);
    Names given = split_words(run->arguments);
    for (int i = 0; i < given.count; i++) {
        const Argument *argument = &arguments->params[i];
        Type type = argument->tensor ? argument->tensor->declared : argument->scalar->declared;
        Array array = array_parse(ctx, given.items[i], type);
        arguments_give(ctx, arguments, argument_name(argument),
                       duplicate(ctx, &array, sizeof array));
    }
    arguments_complete(ctx, arguments, (Setup){0});
    interp_run(ctx, arguments, (Config){0});
    Names expected = split_words(run->outputs);
    int outputs = 0;
    EACH_ARGUMENT (argument, arguments) {
        if (!argument_is_written(argument))
            continue;
        assert_true(outputs < expected.count);
        Array got = arguments_read(ctx, argument);
        Array wanted = array_parse(ctx, expected.items[outputs++], got.type);
        if (!same_text(array_text(ctx, &got), array_text(ctx, &wanted)))
            fail_test("%s\ngave %s, not %s", run->source, array_text(ctx, &got), run->outputs);
    }
    assert_int_equal(outputs, expected.count);
}

/* A complex tensor is printed as its pairs, so it takes other literals. */
static bool has_complex(const Kernel *kernel)
{
    EACH (param, kernel->params)
        if (param->tensor && type_info[param->tensor->declared].kind == KIND_COMPLEX)
            return true;
    return false;
}

void check_runs(const Run *runs, int count)
{
    Context *ctx = test_context();
    for (int i = 0; i < count; i++) {
        Run run = runs[i];
        const Kernel *kernel = instantiate_text(ctx, run.source, run.bindings);
        check_run(&run, kernel);
        run.source = kernel_source_text(ctx, kernel);
        if (!has_complex(kernel))
            check_run(&run, instantiate_text(ctx, run.source, ""));
    }
}
