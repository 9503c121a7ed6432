/* What the keeper adds to a run's output once it has let go of the processes. */
#include "lib/keeper/keeper.h"

#include "lib/keeper/symbols.h"

#include <errno.h>
#include <stdlib.h>

/* Its file stands for all the processes, and is finished like any other. */
static int await_recorder(mp_keeper *k)
{
    mp_rights rights = mp_funnel_rights(k->funnel);
    mp_funnel_abandon(k->funnel);
    k->funnel = NULL;
    mp_outcome file;
    bool has_file = mp_recorder_finish(&k->recorder, &file);
    file.rights = rights;
    for (size_t i = 0; i < k->outcomes.count; i++)
        if (k->outcomes.items[i].write_errno == EPIPE)
            k->outcomes.items[i] = (mp_outcome){0};
    if (has_file && !MP_PUSH(NULL, k->outcomes, file))
        free(file.path);
    return has_file ? 0 : file.write_errno;
}

int mp_keeper_seal_pipe(mp_keeper *k)
{
    if (mp_settings_keep(k->settings))
        return await_recorder(k);
    mp_addition roster = mp_run_roster_addition(&k->roster, mp_funnel_rights(k->funnel));
    mp_addition symbols = mp_symbols_addition(roster.rights);
    mp_funnel_append(k->funnel, &roster);
    if (!k->hooks.interrupted())
        mp_funnel_append(k->funnel, &symbols);
    mp_release_shared_resolver();
    int error = mp_funnel_finish(k->funnel);
    k->funnel = NULL;
    k->stream_failed = error;
    for (size_t i = 0; error && i < k->outcomes.count; i++) {
        free(k->outcomes.items[i].path);
        k->outcomes.items[i] = (mp_outcome){0};
    }
    return error;
}

void mp_keeper_store_end_of_run(mp_keeper *k, size_t earlier_outcomes)
{
    k->roster.status = (mp_run_status){k->run.address, true};
    while (earlier_outcomes--) {
        const mp_outcome *file = &k->outcomes.items[earlier_outcomes];
        mp_addition roster = mp_run_roster_addition(&k->roster, file->rights);
        roster.is_last = true;
        if (file->path && mp_append_to_file(file, &roster, k->settings).status != MP_IO)
            break;
    }
}

void mp_keeper_store_rosters(mp_keeper *k)
{
    for (size_t i = 0; i < k->outcomes.count; i++) {
        const mp_outcome *file = &k->outcomes.items[i];
        if (file->path && !file->has_symbols)
            mp_run_roster_append(&k->roster, file, k->settings);
    }
}

mp_error mp_keeper_embed_symbols(mp_keeper *k, size_t index)
{
    const mp_outcome *file = &k->outcomes.items[index];
    mp_error verdict = {.status = MP_OK};
    if (file->path && !file->has_symbols)
        verdict = mp_append_symbols(file, k->settings);
    if (index + 1 == k->outcomes.count)
        mp_release_shared_resolver();
    return verdict;
}
