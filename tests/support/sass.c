/* Runs ptxas and nvdisasm, and reads what they print. */
#include "support/sass.h"

#include <stdlib.h>
#include <string.h>

static const char *next_line(const char *line)
{
    return line + strcspn(line, "\n") + 1;
}

static int number_before(const char *text, const char *words)
{
    const char *at = strstr(text, words);
    assert_non_null(at);
    while (at[-1] != ' ')
        at--;
    return (int)strtol(at, NULL, 10);
}

/* An instruction follows its address, which is in a comment. Padding is left out. */
static const char *instructions_and_labels(const char *listing)
{
    Text code = {test_context()};
    for (const char *line = listing; *line; line = next_line(line)) {
        const char *start = line + strspn(line, " \t");
        if (starts_with(start, "/*")) {
            start += strcspn(start, " ");
            start += strspn(start, " ");
        } else if (!starts_with(line, ".L_")) {
            continue;
        }
        if (!starts_with(start, "NOP"))
            text_add_bytes(&code, start, (size_t)(next_line(line) - start));
    }
    return text_string(&code);
}

Sass sass_of(const char *ptx_file, const char *arch, const char *kernel)
{
    need_tool("ptxas");
    need_tool("nvdisasm");
    Captured run = CAPTURE("ptxas", "-v", "-arch", arch, "-e", kernel, ptx_file, "-o", "k.cubin");
    output_of(run);
    return (Sass){number_before(run.err, " registers"),
                  number_before(run.err, " bytes spill stores"),
                  instructions_and_labels(output_of(CAPTURE("nvdisasm", "-c", "k.cubin")))};
}

int sass_count(const char *code, const char *opcode)
{
    int count = 0;
    for (const char *line = code; *line; line = next_line(line)) {
        const char *start = *line == '@' ? strchr(line, ' ') + 1 : line;
        count += *line != '.' && starts_with(start, opcode);
    }
    return count;
}

/* The label that the line branches back to, or NULL. */
static const char *loop_start(const char *code, const char *line)
{
    Context *ctx = test_context();
    const char *text = copy_text(ctx, line, strcspn(line, "\n"));
    const char *target = strstr(text, "BRA") ? strstr(text, ".L_") : NULL;
    if (!target)
        return NULL;
    const char *label = strstr(code, format_text(ctx, "%.*s:", (int)strcspn(target, ")"), target));
    return label && label < line ? label : NULL;
}

const char *sass_loop(const char *code, const char *opcode)
{
    const char *best = "", *latest = NULL; /* where the last loop with the opcode began */
    for (const char *line = code; *line; line = next_line(line)) {
        const char *start = loop_start(code, line);
        if (!start)
            continue;
        const char *loop = copy_text(test_context(), start, (size_t)(next_line(line) - start));
        if (!sass_count(loop, opcode) || (latest && latest > start))
            continue;
        latest = start;
        if (sass_count(loop, opcode) >= sass_count(best, opcode))
            best = loop;
    }
    if (!*best)
        fail_test("no loop has %s", opcode);
    return best;
}
