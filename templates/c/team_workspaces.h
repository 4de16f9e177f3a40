/* Each thread of a team has one workspace of `bytes`, tag and all, that is never found taken. */
KILN_INLINE void kiln_keep_own(kiln_workspaces *own, kiln_member *member, int64_t bytes)
{
    char *all = (char *)kiln_carve(&member->rest, member->team->size * bytes);
    const kiln_tag unused = {NULL, 0};
    own->first = all + member->team->rank * bytes + 64;
    own->count = 1;
    own->bytes = bytes;
    *kiln_tag_of(own->first) = unused;
}
