/* Makes a failing case smaller, by trying edits to its text and keeping those that still fail. */
#include "random_cases.h"

#include <ctype.h>
#include <string.h>

#include "base/process.h"
#include "base/text.h"
#include "transform/transform.h"

/* Candidates are compiled this many to a file. */
enum { AT_ONCE = 8 };

/* Enough of a message to tell it from the others. */
enum { KIND_LETTERS = 24 };

typedef LIST(RandomCase) RandomCases;

/* ---- Text ---- */

/* The first of `stops` from `at` on that is inside no bracket, or else the closing bracket. */
static const char *item_end(const char *at, const char *stops)
{
    for (int depth = 0; *at && (depth > 0 || !strchr(stops, *at)); at++) {
        depth += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
        if (depth < 0)
            break;
    }
    return at;
}

static const char *spliced(Context *ctx, const char *source, const char *from, const char *to,
                           const char *part, int length)
{
    return format_text(ctx, "%.*s%.*s%s", (int)(from - source), source, length, part, to);
}

/* Without the statement or parameter that starts just after `opener`, and one separator. */
static const char *without_item(Context *ctx, const char *source, const char *opener)
{
    const char *end = item_end(opener + 1, strchr("{;", *opener) ? ";" : ",");
    bool is_first = *opener == '(' || *opener == '{';
    return spliced(ctx, source, opener + is_first, end + (is_first && strchr(",;", *end)), "", 0);
}

static int uses_of(const char *source, const char *word, size_t length)
{
    int uses = 0;
    for (const char *at = source + 1; *at; at++)
        uses += !is_word_letter(at[-1]) && strncmp(at, word, length) == 0 &&
                !is_word_letter(at[length]);
    return uses;
}

/* Whether what follows declares a name that nothing uses: a parameter, a temporary or a view. */
static bool declares_unused(const char *source, const char *opener)
{
    static const char *const keywords[] = {"inout ", "view ", "local ", "tune "};
    const char *name = opener + 1 + strspn(opener + 1, " ");
    for (int i = 0; i < COUNT_OF(keywords); i++)
        name += strncmp(name, keywords[i], strlen(keywords[i])) == 0 ? strlen(keywords[i]) : 0;
    size_t length = 0;
    while (is_word_letter(name[length]))
        length++;
    const char *signature = strstr(source, "invented(");
    bool is_parameter = opener > signature && opener < signature + strcspn(signature, "{=");
    return (is_parameter ? name[length] == ':' || *source == 'f' : strchr("{;", *opener) != NULL) &&
           opener > signature && isalpha((unsigned char)*name) && !strchr("MNK", *name) &&
           strncmp(name, "grid", length) != 0 && strncmp(name, "for", length) != 0 &&
           uses_of(source, name, length) == 1;
}

static const char *tidied(Context *ctx, const char *source)
{
    for (const char *at = source; *at; at++)
        if (strchr("({,;", *at) && declares_unused(source, at))
            return tidied(ctx, without_item(ctx, source, at));
    const char *no_outputs = strstr(source, " -> ()");
    if (no_outputs)
        return spliced(ctx, source, no_outputs, no_outputs + strlen(" -> ()"), "", 0);
    bool has_idle_helper = uses_of(source, "halve", strlen("halve")) == 1;
    return has_idle_helper ? item_end(source, ";") + 2 : source;
}

/* A call, a load or a bracket gives way to a constant, or to one of its parts. */
static void add_replacements(Context *ctx, const char *source, const char *open, Names *edits)
{
    const char *start = open, *end = item_end(open + 1, "") + 1;
    while (start > source && is_word_letter(start[-1]))
        start--;
    PUSH(ctx, *edits, spliced(ctx, source, start, end, "1", 1));
    for (const char *part = open + 1; *open == '(' && part < end;) {
        const char *stop = item_end(part, " ,");
        if (stop > part)
            PUSH(ctx, *edits, spliced(ctx, source, start, end, part, (int)(stop - part)));
        part = stop + 1;
    }
}

static int by_length(const void *a, const void *b)
{
    return (int)strlen(*(const char *const *)a) - (int)strlen(*(const char *const *)b);
}

/* The shortest first. */
static Names smaller_sources(Context *ctx, const char *source)
{
    Names edits = {0};
    const char *signature = strstr(source, "invented(");
    const char *body = signature + strcspn(signature, "{=");
    for (const char *at = signature; *at; at++) {
        if (starts_with(at, " strides ["))
            PUSH(ctx, edits,
                 spliced(ctx, source, at, item_end(strchr(at, '[') + 1, "") + 1, "", 0));
        if (at >= body && strchr("{;", *at))
            PUSH(ctx, edits, without_item(ctx, source, at));
        if (at >= body && strchr("([", *at))
            add_replacements(ctx, source, at, &edits);
    }
    EACH (edit, edits)
        *edit = tidied(ctx, *edit);
    SORT(edits, by_length);
    return edits;
}

/* ---- Cases ---- */

/* A copy of a list's items, less one. */
static void *items_without(Context *ctx, const void *items, int *count, int position, size_t size)
{
    char *copy = duplicate(ctx, items, (size_t)*count * size);
    memmove(copy + position * size, copy + (position + 1) * size, (--*count - position) * size);
    return copy;
}

#define DROP(ctx, list, position) \
    ((list).items = items_without(ctx, (list).items, &(list).count, position, sizeof *(list).items))

static void add_with_run(Context *ctx, RandomCases *cases, RandomCase test, Run run)
{
    test.runs.items = duplicate(ctx, &run, sizeof run);
    test.runs.count = test.runs.capacity = 1;
    PUSH(ctx, *cases, test);
}

static void add_simpler_runs(Context *ctx, RandomCases *cases, RandomCase test)
{
    EACH (run, test.runs) {
        Run plain = *run;
        plain.setup.fill = FILL_PLAIN;
        if (test.runs.count > 1)
            add_with_run(ctx, cases, test, *run);
        else if (run->setup.fill != FILL_PLAIN)
            add_with_run(ctx, cases, test, plain);
        if (run->threads > 1)
            add_with_run(ctx, cases, test, (Run){run->sizes, run->setup, 1});
        EACH (size, run->sizes)
            for (int64_t value = 1; value < size->value; value += 1 + value)
                add_with_run(ctx, cases, test,
                             (Run){config_with(ctx, run->sizes, size->name, value), run->setup,
                                   run->threads});
    }
}

static RandomCases smaller_cases(Context *ctx, RandomCase test)
{
    RandomCases cases = {0};
    Names sources = smaller_sources(ctx, test.invention.source);
    EACH (source, sources) {
        PUSH(ctx, cases, test);
        cases.items[cases.count - 1].invention.source = *source;
    }
    for (int i = 0; i < test.transforms.count; i++) {
        RandomCase other = test;
        DROP(ctx, other.transforms, i);
        PUSH(ctx, cases, other);
    }
    for (int i = 0; i < test.invention.bindings.count; i++) {
        RandomCase other = test;
        DROP(ctx, other.invention.bindings, i);
        PUSH(ctx, cases, other);
    }
    for (int i = 0; i < test.config.count; i++) {
        RandomCase other = test;
        DROP(ctx, other.config, i);
        PUSH(ctx, cases, other);
    }
    if (test.packed) {
        PUSH(ctx, cases, test);
        cases.items[cases.count - 1].packed--;
    }
    add_simpler_runs(ctx, &cases, test);
    return cases;
}

static void instantiate(Context *ctx, void *test)
{
    Request request = case_request(ctx, test);
    request_instantiate(ctx, &request);
}

static void instantiate_scoped(Context *ctx, void *test)
{
    context_scoped(ctx, instantiate, test);
}

/* How the message starts, without the names and numbers that an edit may change. */
static const char *fault_kind(Context *ctx, const RandomCase *test)
{
    if (test->is_in_a_run)
        return "in a run";
    Text kind = {ctx};
    for (const char *at = test->fault; *at && !strchr("\n'`", *at) && kind.length < KIND_LETTERS;
         at++)
        if (isalpha((unsigned char)*at))
            text_add_bytes(&kind, at, 1);
    return text_string(&kind);
}

/* An edit may also make a configuration illegal, which is another matter than the one in hand. */
static bool fails_alike(Context *ctx, const RandomCase *test, const RandomCase *original)
{
    return test->fault && same_text(fault_kind(ctx, test), fault_kind(ctx, original));
}

/* Tries the candidates from `*next` on, and leaves that at the first of the batch that had one. */
static bool find_failure(Context *ctx, const Platform *platform, RandomCase *best, int *next,
                         double deadline)
{
    RandomCases candidates = smaller_cases(ctx, *best);
    for (int at = *next; at < candidates.count && clock_seconds() < deadline; *next = at) {
        RandomCases batch = {0};
        for (; at < candidates.count && batch.count < AT_ONCE; at++)
            if (context_try(ctx, instantiate_scoped, &candidates.items[at]))
                PUSH(ctx, batch, candidates.items[at]);
        try_cases(ctx, platform, batch.items, batch.count, false);
        EACH (test, batch) {
            if (fails_alike(ctx, test, best)) {
                *best = *test;
                return true;
            }
        }
    }
    return false;
}

RandomCase shrink_case(Context *ctx, const Platform *platform, RandomCase failed, double seconds)
{
    double deadline = clock_seconds() + seconds;
    for (bool has_shrunk = true; has_shrunk;) {
        has_shrunk = false;
        for (int next = 0; find_failure(ctx, platform, &failed, &next, deadline);)
            has_shrunk = true;
    }
    return failed;
}
