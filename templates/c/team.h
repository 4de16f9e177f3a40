/* One thread of a team, during one call. */
typedef struct {
    const kiln_team *team;
    char *rest;       /* of the workspace */
    int64_t programs; /* of the latest launch that had any */
} kiln_member;

KILN_INLINE void kiln_wait(const kiln_team *team)
{
    if (team->size > 1)
        team->barrier(team->context);
}

/* Only a thread with a bad rank knows of it, so it leaves a mark for the others to find after a
 * barrier. The workspace may hold anything before that, but hardly these 64 bits. */
KILN_INLINE bool kiln_ranks_are_good(const kiln_team *team, int *mark)
{
    const int bad[2] = {0x5EB4D7A1, -0x3C91E26B};
    const bool is_good = team->rank >= 0 && team->rank < team->size;
    if (team->size == 1)
        return is_good;
    for (int i = 0; i < 2 && !is_good; i++)
        KILN_STORE(mark[i], bad[i]);
    kiln_wait(team);
    if (KILN_LOAD(mark[0]) != bad[0] || KILN_LOAD(mark[1]) != bad[1])
        return true;
    kiln_wait(team);
    KILN_STORE(mark[0], 0);
    kiln_wait(team);
    return false;
}

/* Gives the same answer on every thread. */
KILN_INLINE bool kiln_accept(kiln_member *member, const kiln_team *team, int64_t bytes)
{
    if (bytes < 0 || !team->workspace || (team->size > 1 && !team->barrier))
        return false;
    member->team = team;
    member->rest = (char *)team->workspace;
    member->programs = 0;
    return kiln_ranks_are_good(team, (int *)kiln_carve(&member->rest, 64));
}
