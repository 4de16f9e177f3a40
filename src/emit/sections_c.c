/* The table of C's sections, and the text around their code. */
#include "emit/sections_c.h"

static const struct SectionInfo {
    const char *title;
    const char *macro;    /* that is defined where it compiles */
    const char *test;     /* that a processor must pass; NULL if every one does */
    const char *preamble; /* a template, or NULL */
    bool is_last_word;    /* where it compiles, no later section runs */
} section_info[ISA_COUNT] = {
    [ISA_AVX512] = {"AVX-512", "KILN_X86", "kiln_has_avx512()", "c/avx512.h"},
    [ISA_AVX2] = {"AVX2", "KILN_X86", "kiln_has_avx2()", "c/avx2.h"},
    [ISA_NEON] = {"NEON", "KILN_ARM", .is_last_word = true},
    [ISA_WASM128] = {"WebAssembly", "KILN_WASM", .is_last_word = true},
    [ISA_VECTOR] = {"Vector extensions", "KILN_VECTOR", "kiln_rounds_exactly()", "c/vector_types.h",
                    true},
    [ISA_PORTABLE] = {"Portable C", NULL, "kiln_rounds_exactly()"},
};

const Fragment c_support[] = {
    {"KILN_HIDDEN(", "c/unfused.h"},
    {"KILN_X86", "c/cpuid.h"},
    {"KILN_ARM", "c/arm.h"},
    {"KILN_WASM", "c/wasm.h"},
    {"KILN_VECTOR", "c/vector.h"},
    {"KILN_TARGET(", "c/x86.h"},
    {"KILN_LOAD(", "c/shared_int.h"},
    {"kiln_has_avx", "c/x86_features.h"},
    {"kiln_arm_dots(", "c/arm_features.h"},
    {"kiln_rounds_exactly(", "c/exact.h"},
    {"KILN_AVXVNNI", "c/avxvnni.h"},
    {"KILN_AVX512VNNI", "c/avx512vnni.h"},
    {"KILN_AVX512BF16", "c/avx512bf16.h"},
    {"KILN_DOTPROD", "c/dotprod.h"},
    {"KILN_I8MM", "c/i8mm.h"},
    {"KILN_ARMBF16", "c/armbf16.h"},
    {"KILN_BEGIN_C", "c/linkage.h"},
    {"KILN_ALIGNED", "c/aligned.h"},
    {"KILN_UNROLL", "c/unroll.h"},
    {"KILN_NOINLINE", "c/noinline.h"},
    {"KILN_RARELY(", "c/rarely.h"},
    {"KILN_PREFETCH(", "c/prefetch.h"},
    {"est_bit(", "c/bits.h"},
    {"_InterlockedCompareExchange", "c/interlocked.h"},
    {"kiln_allocate(", "c/allocate.h"},
    {"kiln_task ", "c/task.h"},
    {"kiln_run(", "c/threads.h"},
    {"KILN_THREAD_COUNT", "c/thread_count.h"},
    {"kiln_workspaces", "c/workspaces.h"},
    {"kiln_member", "c/team.h"},
    {"kiln_share(", "c/share.h"},
    {"kiln_keep_own(", "c/team_workspaces.h"},
    {"kiln_report_together(", "c/team_report.h"},
    {"kiln_identify(", "c/identify.h"},
    {"kiln_narrow_family(", "c/family.h"},
    {"kiln_this_device(", "c/device.h"},
    {0},
};

unsigned set_sections(const FileSet *set)
{
    return set->isas ? set->isas : (1U << ISA_COUNT) - 1;
}

const char *section_guard(Context *ctx, Isa isa, unsigned sections)
{
    Names tests = {0};
    if (section_info[isa].macro)
        PUSH(ctx, tests, format_text(ctx, "defined(%s)", section_info[isa].macro));
    for (Isa earlier = 0; isa >= ISA_VECTOR && earlier < isa; earlier++)
        if (sections >> earlier & 1 && section_info[earlier].is_last_word)
            PUSH(ctx, tests, format_text(ctx, "!defined(%s)", section_info[earlier].macro));
    return tests.count ? join_names(ctx, tests, " && ") : NULL;
}

void add_section(Text *out, const Section *section, const char *guard)
{
    const struct SectionInfo *info = &section_info[section->machine.isa];
    add_heading(out, info->title);
    if (!info->macro) /* Every section's host code may call the helpers of plain C. */
        text_add(out, printer_helpers(section->printer));
    if (guard)
        text_format(out, "#if %s\n", guard);
    if (info->preamble)
        add_template(out, info->preamble, NULL);
    text_add(out, printer_helpers(section->printer));
    text_add(out, text_string(&section->passes));
    text_add(out, text_string(&section->plans));
    if (guard)
        text_format(out, "#endif /* %s */\n\n", info->title);
}

static void add_attempt(Text *out, const struct SectionInfo *info, const char *call)
{
    if (info->test)
        print_line(out, 1, "if (%s)", info->test);
    print_line(out, info->test ? 2 : 1, "return %s;", call);
}

const char *section_choice_text(Context *ctx, const char *const *calls, const char *failure)
{
    Text x86 = {ctx}, rest = {ctx};
    bool has_chain = false;
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        const struct SectionInfo *info = &section_info[isa];
        if (!calls[isa])
            continue;
        if (info->is_last_word)
            text_format(&rest, "#%s defined(%s)\n", has_chain ? "elif" : "if", info->macro);
        else if (!info->macro && has_chain)
            text_add(&rest, "#else\n");
        has_chain |= info->is_last_word;
        add_attempt(info->macro && !info->is_last_word ? &x86 : &rest, info, calls[isa]);
    }
    Text body = {ctx};
    if (x86.length)
        text_format(&body, "#if defined(KILN_X86)\n%s#endif\n", text_string(&x86));
    text_add(&body, text_string(&rest));
    if (!calls[ISA_PORTABLE])
        text_format(&body, "#%s\n#error \"This file was generated for other processors.\"\n",
                    !x86.length ? "else"
                    : has_chain ? "elif !defined(KILN_X86)"
                                : "ifndef KILN_X86");
    if (has_chain || !calls[ISA_PORTABLE])
        text_add(&body, "#endif\n");
    text_format(&body, "    return %s;\n", failure);
    return text_string(&body);
}
