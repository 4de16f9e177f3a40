/* A team of threads, with the barrier and the workspace that the kernels' `_part` calls ask for. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "llama.h"

enum { SPINS = 1 << 16 }; /* about as long as it takes to sleep and be woken */

struct Team {
    int size;
    kiln_team *members; /* the first is the thread that calls run_team */
    void (*job)(kiln_team *member, void *data);
    void *data, *workspace;
    int64_t workspace_bytes;

    char gap[64];          /* so that the counts have a cache line of their own */
    atomic_llong arrivals; /* at all barriers so far */
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t all_arrived;
};

/* Most waits are over in microseconds, so a thread spins before it sleeps. */
static void barrier(void *context)
{
    Team *team = context;
    const long long mine = ++team->arrivals,
                    all = (mine + team->size - 1) / team->size * team->size;
    if (mine == all && team->sleepers > 0) {
        pthread_mutex_lock(&team->lock);
        pthread_cond_broadcast(&team->all_arrived);
        pthread_mutex_unlock(&team->lock);
    }
    for (int i = 0; i < SPINS; i++)
        if (team->arrivals >= all)
            return;
    pthread_mutex_lock(&team->lock);
    team->sleepers++;
    while (team->arrivals < all)
        pthread_cond_wait(&team->all_arrived, &team->lock);
    team->sleepers--;
    pthread_mutex_unlock(&team->lock);
}

static void do_job(kiln_team *member)
{
    Team *team = member->context;
    barrier(team);
    team->job(member, team->data);
    barrier(team);
}

static void *serve(void *member)
{
    for (;;)
        do_job(member);
    return NULL;
}

Team *new_team(int size)
{
    Team *team = allocate(1, sizeof *team);
    team->size = size;
    team->members = allocate(size, sizeof *team->members);
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->all_arrived, NULL);
    for (int rank = 0; rank < size; rank++) {
        pthread_t thread;
        team->members[rank] = (kiln_team){NULL, rank, size, barrier, team};
        if (rank > 0 && pthread_create(&thread, NULL, serve, &team->members[rank]) != 0)
            die("cannot start %d threads", size);
    }
    return team;
}

void run_team(Team *team, void (*job)(kiln_team *member, void *data), void *data)
{
    team->job = job;
    team->data = data;
    do_job(&team->members[0]);
}

const kiln_team *with_room(kiln_team *member, int64_t bytes)
{
    Team *team = member->context;
    if (bytes > team->workspace_bytes) {
        barrier(team);
        if (member->rank == 0) {
            free(team->workspace);
            team->workspace = allocate(2, bytes);
            team->workspace_bytes = 2 * bytes;
        }
        barrier(team);
        member->workspace = team->workspace;
    }
    return member;
}
