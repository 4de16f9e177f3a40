/* Follows the manual's pages as a reader would. */
#include "manual.h"

#include <ctype.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"

static const char *const programs[] = {"kiln ", "cc ", "c++ ", "g++ ", "nvcc ", "./"};
static const char *const slow_commands[] = {"kiln tune", "kiln bench", "cc ", "c++ ", "g++ "};

/* Enters the directory $0, and runs $1. A search gets the least time that it can have. */
static const char shell_script[] = "kiln() { if [ \"$1\" = tune ]; then \"$KILN\" \"$@\" --budget "
                                   "0.01; else \"$KILN\" \"$@\"; fi; }\n"
                                   "cd \"$0\" && eval \"$1\" 2>&1";

/* Makes `tree` afresh, with what the pages use of the sources in $0. */
static const char copying_script[] =
    "rm -rf tree && mkdir -p tree/docs && ln -s \"$0/templates\" tree && "
    "cp -r \"$0/docs/examples\" tree/docs";

typedef struct Reader {
    const Page *page;
    const char *directory; /* in a scratch copy of the tree */
    const char *lacking;   /* what this machine would need for a command that was passed over */
} Reader;

Names lines_of(const char *text)
{
    Names lines = {0};
    while (*text) {
        int length = (int)strcspn(text, "\n");
        PUSH(test_context(), lines, format_text(test_context(), "%.*s", length, text));
        text += length + (text[length] != '\0');
    }
    return lines;
}

static bool begins_with_any(const char *text, const char *const *prefixes, int count)
{
    for (int i = 0; i < count; i++)
        if (starts_with(text, prefixes[i]))
            return true;
    return false;
}

Page read_page(const char *path)
{
    Context *ctx = test_context();
    Page page = {path, dirname(copy_string(ctx, path))};
    Names lines = lines_of(get_file(source_path(path)));
    for (int i = 0; i < lines.count; i++) {
        if (!starts_with(lines.items[i], "```")) {
            PUSH(ctx, page.prose, lines.items[i]);
            continue;
        }
        Fence fence = {lines.items[i] + 3, {0}, i + 1};
        while (++i < lines.count && !same_text(lines.items[i], "```"))
            PUSH(ctx, fence.lines, lines.items[i]);
        PUSH(ctx, page.fences, fence);
    }
    return page;
}

Pages manual_pages(void)
{
    Context *ctx = test_context();
    Pages pages = {0};
    glob_t found;
    glob(source_path("{README,docs/{*,*/*,*/*/*}}.md"), GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        PUSH(ctx, pages, read_page(copy_string(ctx, found.gl_pathv[i] + strlen(source_path("")))));
    globfree(&found);
    assert_true(pages.count > 1);
    return pages;
}

static const char *fence_text(const Fence *fence)
{
    return format_text(test_context(), "%s\n", join_names(test_context(), fence->lines, "\n"));
}

static _Noreturn void fail_at(const Reader *reader, const Fence *fence, const char *why)
{
    fail_test("%s:%d: %s", reader->page->path, fence->first_line, why);
}

static Captured run_shell(const Reader *reader, const char *command)
{
    return CAPTURE("sh", "-c", shell_script, reader->directory, command);
}

static const char *lacking_for(const char *command)
{
    if ((starts_with(command, "nvcc ") || strstr(command, "ptx")) && !has_tool("nvcc"))
        return "nvcc";
    bool uses_opencl = strstr(command, "opencl") && !starts_with(command, "kiln gen");
    return uses_opencl && !strstr(output_of(KILN("devices")), "opencl:") ? "an OpenCL device"
                                                                         : NULL;
}

/* With `shown`, an error message is as good as any other output. */
static void run_command(Reader *reader, const Fence *fence, const char *command, const char *shown)
{
    if (!begins_with_any(command, programs, COUNT_OF(programs)) || starts_with(command, "./dev"))
        return;
    const char *lacking = lacking_for(command);
    if (lacking) {
        reader->lacking = lacking;
        return;
    }
    Captured run = run_shell(reader, command);
    bool should_fail = shown && strstr(shown, "error: ");
    if ((run.status != 0) != should_fail || (shown && !same_text(run.out, shown)))
        fail_at(reader, fence,
                format_text(test_context(), "%s\nexits with %d, and prints:\n%s%s", command,
                            run.status, run.out, run.err));
}

static void run_commands(Reader *reader, const Fence *fence)
{
    Context *ctx = test_context();
    const bool shows_output = same_text(fence->language, "console");
    const char **line = fence->lines.items, **end = line + fence->lines.count;
    if (shows_output && !starts_with(*line, "$ "))
        fail_at(reader, fence, "a console starts with '$ '");
    while (line < end) {
        Text command = {ctx}, shown = {ctx};
        text_add(&command, *line++ + (shows_output ? 2 : 0));
        while (line < end && command.length && command.bytes[command.length - 1] == '\\')
            text_format(&command, "\n%s", *line++);
        while (shows_output && line < end && !starts_with(*line, "$ "))
            text_format(&shown, "%s\n", *line++);
        run_command(reader, fence, text_string(&command),
                    shows_output ? text_string(&shown) : NULL);
    }
}

/* The name on the fence's first line, or NULL. */
static const char *given_name(const Fence *fence)
{
    const char *line = fence->lines.items[0], *name = strchr(line, ' ');
    if (!starts_with(line, "# ") && !starts_with(line, "/* "))
        return NULL;
    name = format_text(test_context(), "%.*s", (int)strcspn(name + 1, " "), name + 1);
    return file_has_extension(name, ".kiln") || file_has_extension(name, ".c") ? name : NULL;
}

static void save(const Reader *reader, const Fence *fence, const char *name)
{
    put_file(format_text(test_context(), "%s/%s", reader->directory, name), fence_text(fence));
}

static void compile_kernels(Reader *reader, const Fence *fence)
{
    save(reader, fence, "shown.kiln");
    run_command(reader, fence,
                "kiln gen shown.kiln -t c,cuda,opencl --isa portable --name shown -o .shown && "
                "cc -fsyntax-only .shown/shown.c",
                NULL);
}

static const char *without_spaces(const char *text)
{
    char *kept = format_text(test_context(), "%s", text), *end = kept;
    for (; *text; text++)
        if (!isspace((unsigned char)*text))
            *end++ = *text;
    *end = '\0';
    return kept;
}

static void find_excerpts(const Reader *reader, const Fence *fence)
{
    Context *ctx = test_context();
    Captured files = run_shell(reader, "grep -rIh '' --exclude='*.md' .");
    const char *everything = without_spaces(output_of(files));
    for (const char *rest = fence_text(fence); *rest; rest += strspn(rest, "\n")) {
        const char *gap = strstr(rest, "\n\n");
        const char *part = format_text(ctx, "%.*s", (int)(gap ? gap - rest : INT_MAX), rest);
        if (!strstr(everything, without_spaces(part)))
            fail_at(reader, fence, format_text(ctx, "no file holds:\n%s", part));
        rest += strlen(part);
    }
}

static bool is_in(const Fence *fence, const char *languages)
{
    return strstr(languages, format_text(test_context(), " %s ", fence->language));
}

static void follow_fence(Reader *reader, const Fence *fence)
{
    const char *name = given_name(fence);
    if (name)
        save(reader, fence, name);
    if (is_in(fence, " kiln "))
        compile_kernels(reader, fence);
    else if (is_in(fence, " sh console "))
        run_commands(reader, fence);
    else if (!is_in(fence, " c meson cmake make text python "))
        fail_at(reader, fence, "the fence names no language that tests/support/manual.h lists");
}

/* An example's page is followed in its own directory, and any other at the root. */
static void follow_page(void **state)
{
    Context *ctx = test_context();
    Reader reader = {*state, "tree"};
    output_of(CAPTURE("sh", "-c", copying_script, source_path(".")));
    if (starts_with(reader.page->path, "docs/examples/"))
        reader.directory = format_text(ctx, "tree/%s", reader.page->directory);
    EACH (fence, reader.page->fences)
        follow_fence(&reader, fence);
    EACH (fence, reader.page->fences)
        if (is_in(fence, " c meson cmake make "))
            find_excerpts(&reader, fence);
    if (reader.lacking) {
        print_message("some commands need %s\n", reader.lacking);
        skip();
    }
}

static bool is_slow(const Page *page)
{
    EACH (fence, page->fences)
        EACH (line, fence->lines)
            if (begins_with_any(*line + strspn(*line, "$ "), slow_commands,
                                COUNT_OF(slow_commands)))
                return true;
    return false;
}

int follow_pages(bool slow)
{
    Context *ctx = test_context();
    Pages pages = manual_pages();
    LIST(struct CMUnitTest) cases = {0};
    EACH (page, pages)
        if (page->fences.count && is_slow(page) == slow)
            PUSH(ctx, cases, (struct CMUnitTest){page->path, follow_page, NULL, NULL, page});
    return _cmocka_run_group_tests("pages", cases.items, cases.count, NULL, NULL);
}
