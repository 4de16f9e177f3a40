/* The public functions of libkiln. */
#include "include/kiln/kiln.h"

#include <fenv.h>
#include <locale.h>
#include <pthread.h>

#include "api/files.h"

/* Twice what the command usually has. Only the pages that are used cost anything. */
enum { STACK_BYTES = 16 << 20 };

struct kiln_result {
    Context *ctx; /* holds the result, and nothing of the compilation */
    Files files;
    const char *error;
    int line, column;
};

typedef struct Call {
    const char *source;
    const char *const *arguments;
    Context *work; /* of the compilation */
    bool succeeded;
    Files files;
    kiln_result *result;
} Call;

static Options call_options(Context *ctx, const Call *call)
{
    Names arguments = {0};
    for (const char *const *argument = call->arguments; argument && *argument; argument++)
        PUSH(ctx, arguments, *argument);
    Options options = options_parse(ctx, "libkiln", FILE_OPTIONS, arguments);
    if (options.targets >> TARGET_PTX & 1)
        fail_usage(ctx, "libkiln does not run nvcc, which -t ptx needs; it does take -t cuda");
    bool has_file = false;
    EACH (word, options.words)
        has_file |= names_a_file(*word);
    if (call->source && !has_file) {
        if (options.source)
            fail_usage(ctx, "source is given twice: as text, and by -e");
        options.source = call->source;
    }
    return options;
}

static void refuse_second_file(Context *ctx, Bundles bundles)
{
    Names paths = {0};
    EACH (bundle, bundles)
        EACH (path, bundle->paths)
            names_add_once(ctx, &paths, *path);
    if (paths.count > 1)
        fail_usage(ctx, "one source text cannot stand for both %s and %s", paths.items[0],
                   paths.items[1]);
}

static void generate(Context *ctx, void *data)
{
    Call *call = data;
    Options options = call_options(ctx, call);
    Bundles bundles = bundles_find(ctx, &options, call->source);
    if (call->source)
        refuse_second_file(ctx, bundles);
    bundles = bundles_bind(ctx, &options, bundles);
    bundles_instantiate(ctx, &options, bundles);
    call->files = bundle_files(ctx, &options, bundles, (Services){0});
}

/* Copies what the caller will want, so that the compilation's memory can go. */
static void keep_result(Context *ctx, void *data)
{
    Call *call = data;
    kiln_result *result = NEW(ctx, kiln_result);
    result->ctx = ctx;
    EACH (file, call->files)
        PUSH(ctx, result->files,
             (File){copy_string(ctx, file->path), copy_text(ctx, file->bytes, file->length)});
    if (!call->succeeded) {
        Position position = call->work->error.position;
        result->error = diagnostic_text(ctx, &call->work->error);
        result->line = position.source ? position_line(position) : 0;
        result->column = position.source ? position_column(position) : 0;
    }
    call->result = result;
}

static void answer(Call *call)
{
    Context *keeper = context_create();
    call->work = context_create();
    if (keeper && call->work) {
        call->succeeded = context_try(call->work, generate, call);
        context_try(keeper, keep_result, call);
    }
    context_destroy(call->work);
    if (!call->result)
        context_destroy(keeper);
}

/* A thread of its own has the stack, the locale and the rounding that the command has, whatever the
 * caller's are. */
static void *answer_on_thread(void *call)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return NULL;
    uselocale(plain);
    fesetenv(FE_DFL_ENV);
    answer(call);
    uselocale(LC_GLOBAL_LOCALE);
    freelocale(plain);
    return NULL;
}

kiln_result *kiln_generate(const char *source, const char *const *arguments)
{
    Call call = {source, arguments};
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) != 0)
        return NULL;
    if (pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
        pthread_create(&thread, &attributes, answer_on_thread, &call) == 0)
        pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    return call.result;
}

const char *kiln_version(void)
{
    return KILN_VERSION;
}

const char *kiln_error(const kiln_result *result, int *line, int *column)
{
    if (line)
        *line = result ? result->line : 0;
    if (column)
        *column = result ? result->column : 0;
    return result ? result->error : "kiln: error: out of memory\n";
}

static File file_at(const kiln_result *result, size_t index)
{
    return result && index < (size_t)result->files.count ? result->files.items[index] : (File){0};
}

const char *kiln_file_name(const kiln_result *result, size_t index)
{
    return file_at(result, index).path;
}

const char *kiln_file_text(const kiln_result *result, size_t index)
{
    return file_at(result, index).bytes;
}

void kiln_result_free(kiln_result *result)
{
    if (result)
        context_destroy(result->ctx);
}
