/* The options of the command and of libkiln. */
#ifndef KILN_API_OPTIONS_H
#define KILN_API_OPTIONS_H

#include "base/text.h"
#include "lang/lang.h"

/* What was not given is zero, empty or NULL. */
typedef struct Options {
    Names words;        /* whatever is not an option, after the command's name */
    Names inputs;       /* the ARGs, once the command has taken them out of `words` */
    const char *source; /* -e */
    const char *output; /* -o */
    const char *name, *database, *device, *depfile, *stage, *format;
    const char *framework; /* --bind */
    const char *runner;
    unsigned targets;  /* bit `Target` for each */
    bool interprets;   /* -t interp */
    unsigned isas;     /* bit `Isa` for each */
    unsigned features; /* bit `Feature` for each that --isa names */
    int arch;          /* 90 for sm_90 */
    Bindings bindings;
    Shapes shapes;
    Transforms transforms;
    Names packs;
    Config config;
    Configs sizes; /* one for each --size */
    double budget; /* seconds */
    int threads;
    int shard, shards; /* --shard I/N, where 0 <= I < N */
    Names shown;       /* the temporaries of --show */
    bool json, diff, strict, first_nan, cold, launches, team, split;
} Options;

typedef struct OptionUse OptionUse;

typedef struct Option {
    const char *name, *alias;
    const char *value; /* its form; NULL if there is none, and in brackets if it is optional */
    const char *help;
    void (*take)(const OptionUse *use);
    size_t detail;                  /* for `take`: which field, or which transformation */
    Names (*choices)(Context *ctx); /* its values, if they can be listed */
} Option;

typedef LIST(const Option *) OptionList;

/* The options that say which kernel is meant, and for where. */
#define KERNEL_OPTIONS "-e -D --dtype --shape --jvp --vjp --batch --check --pack -t --isa "

/* Those whose names are in `names`, with spaces between; all of them for NULL. */
OptionList options_named(Context *ctx, const char *names);

/* The features that are left out: with --isa, those that it does not name. */
unsigned options_lacks(const Options *options);

bool option_needs_value(const Option *option);

/* `accepted` is as for options_named(). Errors say that `taker` does not take the others. */
Options options_parse(Context *ctx, const char *taker, const char *accepted, Names arguments);

#endif
