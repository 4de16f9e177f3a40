/* Gives each thread of the pool a rank, and its own copy of the frames to pass it in. */
#include "device/team.h"

#include "device/pool.h"

/* As generated headers have it. */
typedef struct Team {
    void *workspace;
    int rank, size;
    void (*barrier)(void *context);
    void *context;
} Team;

typedef struct Member {
    void ***frames;
    int status;
} Member;

typedef struct TeamCall {
    Thunk thunk;
    int frame_count, turns;
    Member *members;
} TeamCall;

static void **own_frame(Context *ctx, void **frame, int width, int rank)
{
    const Slot *workspace = frame[width - 1];
    Team team = {workspace->pointer, rank, pool_threads(), pool_barrier};
    Slot *slot = NEW(ctx, Slot);
    slot->pointer = duplicate(ctx, &team, sizeof team);
    void **own = duplicate(ctx, frame, (size_t)width * sizeof *frame);
    own[width - 1] = slot;
    return own;
}

static void make_calls(void *data, int64_t rank, int64_t end)
{
    (void)end;
    const TeamCall *call = data;
    Member *member = &call->members[rank];
    int status = 0;
    for (int turn = 0, frame = 0; turn < call->turns; turn++) {
        status = call->thunk(member->frames[frame]);
        frame = frame + 1 == call->frame_count ? 0 : frame + 1;
    }
    member->status = status;
}

static void start_team(Context *ctx, void *call)
{
    (void)ctx;
    pool_run_on_each(make_calls, call);
}

double team_call(Context *ctx, const Device *device, Thunk thunk, Frames frames, int turns,
                 int *status)
{
    TeamCall call = {thunk, frames.count, turns, NEW_ARRAY(ctx, Member, pool_threads())};
    for (int rank = 0; rank < pool_threads(); rank++) {
        call.members[rank].frames = NEW_ARRAY(ctx, void **, frames.count);
        for (int i = 0; i < frames.count; i++)
            call.members[rank].frames[i] = own_frame(ctx, frames.items[i], frames.width, rank);
    }
    double seconds = perform_on_host(ctx, device, (Work){start_team, &call, 1});
    *status = call.members[0].status;
    return seconds;
}
