/* Every thread learns the status, and the first fills in `check`. */
KILN_INLINE int kiln_report_together(int status, const int64_t *record, const kiln_member *member,
                                     const kiln_site *sites, kiln_check *check)
{
    kiln_wait(member->team);
    return kiln_report(status, record, sites, member->team->rank ? NULL : check);
}
