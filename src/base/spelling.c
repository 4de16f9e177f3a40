/* The name that a slip was meant for. */
#include "base/text.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_NAME = 64 };

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, changes and swaps of neighbours, with case ignored. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            int best = smaller(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = smaller(best, cost[i - 1][j - 1] + differs);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = smaller(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

const char *nearest_name(const char *name, Names candidates)
{
    int length = (int)strnlen(name, LONGEST_NAME);
    int limit = (length + 1) / 3 + 1;
    const char *nearest = NULL;
    EACH (candidate, candidates) {
        int distance =
            edit_distance(name, length, *candidate, (int)strnlen(*candidate, LONGEST_NAME));
        if (distance < limit) {
            limit = distance;
            nearest = *candidate;
        }
    }
    return nearest;
}

const char *suggestion(Context *ctx, const char *name, Names candidates)
{
    const char *nearest = nearest_name(name, candidates);
    return nearest ? format_text(ctx, "; did you mean '%s'?", nearest) : "";
}
