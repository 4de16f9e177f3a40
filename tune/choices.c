/* Which recorded configurations generated code should hold. */
#include "tune/choices.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tune/exchange.h"
#include "tune/identity.h"
#include "tune/lineage.h"
#include "tune/variant.h"
#include "tune/witness.h"

/* What a configuration would generate today. */
typedef struct Code {
    bool is_legal;
    uint64_t hash;
    const char *objection; /* why it is not legal, or has a setting that means nothing */
} Code;

/* From the best to the worst. */
typedef enum Standing { CURRENT, STALE, ILLEGAL } Standing;

/* A problem with a winner. */
typedef struct Won {
    const Problem *problem;
    const Leader *winner;
    Standing standing;
    Leaders leaders;
    Machine machine;
    int threads; /* that generated code chooses it by; 0 if it must not */
} Won;

typedef LIST(Won) Wins;

typedef struct Finder {
    Tuning *tuning;
    const Kernel *kernel;
    Map codes;
} Finder;

static bool has_setting(Config config, const char *name)
{
    EACH (setting, config) {
        const char *dot = strrchr(setting->name, '.');
        if (same_text(setting->name, name) || (dot && same_text(dot + 1, name)))
            return true;
    }
    return false;
}

/* A setting that the kernel no longer asks for was measured in a schedule of another form. */
static const char *find_obsolete(Context *ctx, const Kernel *kernel, const Machine *machine,
                                 Config config)
{
    Config asked = variant_complete(ctx, kernel, machine, config);
    EACH (setting, config)
        if (!has_setting(asked, setting->name))
            return format_text(ctx, "%s no longer means anything here", setting->name);
    return NULL;
}

static const Code *current_code(Context *ctx, Finder *finder, const Machine *machine,
                                const char *config)
{
    const Kernel *kernel = finder->kernel;
    /* Caches only steer the search, so devices that differ in nothing else share their code. */
    const char *key =
        format_text(ctx, "%d %d %d %d %lld %d %d %d %s", machine->target, machine->isa,
                    machine->arch, machine->max_workers, (long long)machine->local_bytes,
                    machine->subgroup, machine->is_cpu, machine->family, config);
    Code *code = map_get_named(&finder->codes, key);
    if (code)
        return code;
    code = NEW(ctx, Code);
    Config settings = config_parse(ctx, config);
    code->is_legal = variant_code(ctx, kernel, machine, settings, &code->hash);
    code->objection = code->is_legal ? find_obsolete(ctx, kernel, machine, settings)
                                     : copy_string(ctx, ctx->error.message);
    map_put_named(ctx, &finder->codes, key, code);
    return code;
}

static void warn_stale(Context *ctx, Finder *finder, const Won *won)
{
    const Problem *problem = won->problem;
    const char *config = won->winner->config;
    const Code *code = current_code(ctx, finder, &won->machine, config);
    const char *effect = !code->objection ? "its code has changed since it was measured"
                                          : format_text(ctx,
                                                        "it is no longer legal (%s), so it is "
                                                        "left out",
                                                        code->objection);
    PUSH(ctx, finder->tuning->warnings,
         format_text(ctx, "the record of %s on %s at %s (%s) is stale: %s; run kiln tune again",
                     problem_kernel_text(ctx, problem), problem->device.name,
                     problem_size_text(ctx, problem), config, effect));
}

/* Of the winners of races, the fastest whose code is unchanged; failing that, the latest that is
 * legal. */
static void find_winner(Context *ctx, Finder *finder, Won *won)
{
    Ranking candidates = won->leaders.winners;
    won->winner = candidates.items;
    won->standing = ILLEGAL;
    EACH (candidate, candidates) {
        const Code *code = current_code(ctx, finder, &won->machine, candidate->config);
        if (!code->is_legal || code->hash != candidate->code) {
            candidate->config =
                config_text(ctx, variant_recorded(ctx, finder->kernel, &won->machine,
                                                  candidate->config, candidate->code));
            code = current_code(ctx, finder, &won->machine, candidate->config);
        }
        if (code->is_legal && code->hash == candidate->code) {
            won->winner = candidate;
            won->standing = CURRENT;
            return;
        }
        bool is_later = candidate->stage == STAGE_WINNER && candidate->time > won->winner->time;
        if (!code->objection && (won->standing == ILLEGAL || is_later)) {
            won->winner = candidate;
            won->standing = STALE;
        }
    }
}

static bool is_wanted(const Tuning *tuning, const Machine *machine)
{
    unsigned targets = tuning->targets ? tuning->targets : 1U << TARGET_C;
    if (targets & 1U << TARGET_PTX)
        targets |= 1U << TARGET_CUDA;
    if (machine->target == TARGET_C && tuning->isas && !(tuning->isas & 1U << machine->isa))
        return false;
    return targets & 1U << machine->target;
}

/* Wins that compare equal are of one family, at one size. */
static int compare_groups(const Won *first, const Won *second)
{
    const Problem *a = first->problem, *b = second->problem;
    const int orders[] = {
        strcmp(a->target, b->target),
        strcmp(a->isa, b->isa),
        strcmp(a->device.family, b->device.family),
        (int)strlen(a->sizes) - (int)strlen(b->sizes),
        strcmp(a->sizes, b->sizes),
        first->threads - second->threads,
    };
    for (int i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

/* Within a group, by key. Then the current go first, those tuned with most threads, and the latest.
 */
static int compare_wins(const void *first, const void *second)
{
    const Won *a = first, *b = second;
    const int orders[] = {
        compare_groups(a, b),
        strcmp(a->problem->device.key, b->problem->device.key),
        (int)a->standing - (int)b->standing,
        b->problem->threads - a->problem->threads,
        (a->winner->time < b->winner->time) - (a->winner->time > b->winner->time),
        strcmp(a->problem->device.name, b->problem->device.name),
        strcmp(a->problem->device.properties, b->problem->device.properties),
        (a->problem > b->problem) - (a->problem < b->problem),
    };
    for (int i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

static bool same_key(const Won *a, const Won *b)
{
    return same_text(a->problem->device.key, b->problem->device.key);
}

static Wins find_wins(Context *ctx, Finder *finder, Relatives relatives)
{
    /* The number of threads may pick a variant only if that cannot change the result. */
    bool by_threads = variants_give_same_bits(ctx, finder->kernel);
    Wins all = {0}, kept = {0};
    EACH (relative, relatives) {
        Problem *problem = &relative->problem;
        Won won = {problem, .machine = problem_machine(ctx, problem),
                   .threads = by_threads ? problem->threads : 0};
        if (!is_wanted(finder->tuning, &won.machine))
            continue;
        won.leaders = database_leaders(ctx, finder->tuning->database, problem);
        /* A stored CPU family may be the maker's number, which is wider than kiln's. */
        if (won.machine.target == TARGET_C)
            problem->device.family = device_key_of_cpu(ctx, problem->device.key).family;
        find_winner(ctx, finder, &won);
        if (won.winner && (won.standing == CURRENT || relative->is_own))
            PUSH(ctx, all, won);
    }
    SORT(all, compare_wins);
    /* Generated code sees only the key, so of the wins that share one the first speaks. */
    EACH (won, all) {
        if (won != all.items && compare_groups(won - 1, won) == 0 && same_key(won - 1, won))
            continue;
        if (won->standing != CURRENT)
            warn_stale(ctx, finder, won);
        if (won->standing != ILLEGAL)
            PUSH(ctx, kept, *won);
    }
    return kept;
}

static Choice choice_of(Context *ctx, const Won *won, const char *config, const char *reason)
{
    const Problem *problem = won->problem;
    return (Choice){
        .device = {problem->device.key, problem->device.family},
        .machine = won->machine,
        .sizes = config_parse(ctx, problem->sizes),
        .threads = won->threads,
        .config = config_parse(ctx, config),
        .note = format_text(ctx, "%s at %s", reason, problem_size_text(ctx, problem)),
    };
}

static Choice own_choice(Context *ctx, const Won *won)
{
    const Problem *problem = won->problem;
    int timed = won->leaders.timed;
    const char *reason =
        timed > 1 ? format_text(ctx, "fastest of %d variants on %s", timed, problem->device.name)
                  : format_text(ctx, "the one variant timed on %s", problem->device.name);
    if (won->standing != CURRENT)
        reason = format_text(ctx, "with older code, %s", reason);
    return choice_of(ctx, won, won->winner->config, reason);
}

/* A configuration's standing across a family. */
typedef struct Vote {
    const char *config;
    const Won *won;  /* where it was first seen */
    const Won *last; /* and last counted */
    double gain;     /* the sum over devices of the logarithm of its speed-up over an absent one */
} Vote;

typedef LIST(Vote *) Votes;

/* What is not among a device's fastest counts there as twice as slow as the slowest that is. */
static void count_votes(Context *ctx, const Won *won, Map *by_config, Votes *votes)
{
    Ranking fastest = won->leaders.fastest;
    EACH (leader, fastest) {
        Vote *vote = map_get_named(by_config, leader->config);
        if (!vote) {
            vote = NEW(ctx, Vote);
            *vote = (Vote){leader->config, won};
            map_put_named(ctx, by_config, vote->config, vote);
            PUSH(ctx, *votes, vote);
        }
        if (vote->last != won)
            vote->gain += log(2 * fastest.items[fastest.count - 1].median / leader->median);
        vote->last = won;
    }
}

/* The configuration with the least geometric mean of times over `count` devices of one group. */
static Choice family_choice(Context *ctx, Finder *finder, const Won *group, int count)
{
    const Vote *best = &(Vote){group->winner->config, group};
    Map by_config = {0};
    Votes votes = {0};
    for (int i = 0; i < count && count > 1; i++)
        count_votes(ctx, &group[i], &by_config, &votes);
    /* The margin keeps the last bits of log(), which vary with libm, from deciding a tie. */
    EACH (vote, votes)
        if ((*vote)->gain > best->gain + 1e-9 &&
            current_code(ctx, finder, &(*vote)->won->machine, (*vote)->config)->is_legal)
            best = *vote;
    const char *reason = format_text(ctx, "best across %d device%s of the family %s", count,
                                     count == 1 ? "" : "s", group->problem->device.family);
    Choice choice = choice_of(ctx, best->won, best->config, reason);
    choice.device.key = NULL;
    return choice;
}

/* Otherwise its one device's own choices serve the family. */
static bool family_has_several(Wins wins, const Won *member)
{
    EACH (won, wins)
        if (won->machine.target == member->machine.target &&
            won->machine.isa == member->machine.isa && !same_key(won, member) &&
            same_text(won->problem->device.family, member->problem->device.family))
            return true;
    return false;
}

/* Of an export, only the records of `kernel` are read, or all if that is NULL. */
static void load_records(Context *ctx, Tuning *tuning, const char *kernel)
{
    bool is_read_by_kernel = is_export(tuning->path) && !is_pipe(tuning->path);
    if (!tuning->database) {
        tuning->database = is_export(tuning->path)
                               ? database_scratch(ctx)
                               : database_open(ctx, tuning->path, OPEN_TO_LOOK_UP);
        tuning->filter = device_filter(ctx, tuning->device);
        if (is_pipe(tuning->path))
            import_lines(ctx, tuning->database, tuning->path, NULL);
    }
    const char *key = kernel ? kernel : "";
    if (is_read_by_kernel && !map_get_named(&tuning->loaded, key)) {
        import_lines(ctx, tuning->database, tuning->path, kernel);
        map_put_named(ctx, &tuning->loaded, key, tuning);
    }
}

Choices choices_find(Context *ctx, Tuning *tuning, const Request *request, const Kernel *kernel)
{
    /* A user's kernel may have been recorded under any name. */
    load_records(ctx, tuning, is_in_catalogue(kernel) ? identify_kernel(ctx, request) : NULL);
    Relatives relatives =
        find_relatives(ctx, tuning->database, tuning->path, request, kernel, tuning->filter);
    Finder finder = {tuning, kernel};
    Wins wins = find_wins(ctx, &finder, relatives);
    Choices choices = {0};
    EACH (won, wins)
        PUSH(ctx, choices, own_choice(ctx, won));
    for (int first = 0, end = 0; first < wins.count; first = end) {
        while (end < wins.count && compare_groups(&wins.items[first], &wins.items[end]) == 0)
            end++;
        if (family_has_several(wins, &wins.items[first]))
            PUSH(ctx, choices, family_choice(ctx, &finder, &wins.items[first], end - first));
    }
    return choices;
}

static double log_ratio(int64_t a, int64_t b)
{
    return fabs(log(fmax(1, fabs((double)a)) / fmax(1, fabs((double)b))));
}

/* Its own key counts before its family's best, and that before a relative's own. */
static int kinship(const Choice *choice, const Choice *call)
{
    if (choice->machine.target != call->machine.target ||
        (call->machine.target == TARGET_C && choice->machine.isa != call->machine.isa) ||
        !same_text(choice->device.family, call->device.family))
        return 0;
    if (!choice->device.key)
        return 2;
    return same_text(choice->device.key, call->device.key) ? 3 : 1;
}

const Choice *choices_nearest(Choices choices, const Choice *call)
{
    const Choice *nearest = NULL;
    int closest_kin = 1;
    double least = INFINITY;
    EACH (choice, choices) {
        int kin = kinship(choice, call);
        double distance = log_ratio(choice->threads, call->threads);
        EACH (size, choice->sizes)
            distance += log_ratio(size->value, config_get(call->sizes, size->name, size->value));
        if (kin > closest_kin || (kin == closest_kin && distance < least)) {
            nearest = choice;
            closest_kin = kin;
            least = distance;
        }
    }
    return nearest;
}
