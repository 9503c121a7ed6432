#include "lib/keeper/attach/window.h"

#include "lib/base/clock.h"
#include "lib/keeper/attach/status.h"
#include "lib/keeper/symbols.h"

/* Unless the user has asked for a search, one is begun only if it should stop the process briefly.
 * On a busy machine it is better left to finish than broken off at once. */
enum { BRIEF_PAUSE_NS = 10000000, LONGEST_UNASKED_PAUSE_NS = 200000000 };

void mp_window_prepare(uint32_t pid)
{
    if (!mp_shares_namespace(pid, "mnt") || !mp_sees_same_file(pid, "/"))
        mp_symbols_look_under(pid);
}

void mp_window_scan(mp_keeper *k)
{
    for (size_t i = 0; !k->settings->no_resident && i < k->watches.count; i++)
        mp_scans_ask(k->watches.items[i]);
}

void mp_window_search(mp_keeper *k, bool may_pause)
{
    for (size_t i = 0; !k->settings->no_find_lost && i < k->watches.count; i++) {
        mp_watch *w = k->watches.items[i];
        bool is_brief = mp_searches_would_fit(w, BRIEF_PAUSE_NS);
        uint64_t unasked = is_brief ? LONGEST_UNASKED_PAUSE_NS : BRIEF_PAUSE_NS;
        mp_searches_request(&k->searches, w, MP_AT_WINDOW_END, may_pause ? 0 : unasked, -1);
    }
}

bool mp_window_is_busy(const mp_keeper *k)
{
    for (size_t i = 0; !k->settings->no_resident && i < k->watches.count; i++)
        if (mp_scans_are_owed(k->watches.items[i]))
            return true;
    return mp_keeper_is_searching(k);
}

void mp_window_end(mp_keeper *k, bool at_once)
{
    for (size_t i = 0; i < k->watches.count; i++) {
        mp_watch *w = k->watches.items[i];
        /* The keeper's own copy, which it now finds long past. */
        w->drain.constants.deadline = 1;
        w->next_gauges = 0;
        mp_watch_step(w, mp_monotonic_now(), 0, true);
        if (at_once)
            mp_watch_finish(w, (mp_ending){MP_END_STOP, 0, 0});
    }
}
