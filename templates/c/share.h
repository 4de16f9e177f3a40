/* Runs this thread's part of a launch, after the launch before it. Half of the part is at each end
 * of the range, which evens out work that grows along it. */
static void kiln_share(kiln_member *member, int64_t count, kiln_task *task, void *context)
{
    const kiln_team *team = member->team;
    if (count <= 0)
        return;
    if (member->programs > 1 || (member->programs == 1 && count > 1))
        kiln_wait(team);
    member->programs = count;

    const int64_t each = count / team->size, extra = count % team->size;
    const int64_t first = team->rank * each + (team->rank < extra ? team->rank : extra);
    const int64_t last = first + each + (team->rank < extra);
    const int64_t low = first / 2, high = count - (first - low);
    const int64_t low_end = last / 2, high_start = count - (last - low_end);
    if (low_end == high_start) {
        if (low < high)
            task(context, low, high);
        return;
    }
    if (low < low_end)
        task(context, low, low_end);
    if (high_start < high)
        task(context, high_start, high);
}
