#include "capture/record/caveats.h"

#include "capture/base/descriptors.h"
#include "capture/stacks/definitions.h"
#include "lib/session/messages.h"

#include <errno.h>
#include <string.h>

enum { LONGEST_NAME = 64 };

#define OWN_MALLOC " has a malloc of its own, so only its mappings are recorded"
#define UNSEEN_CALLS ": what it allocates there is missing, and what it frees counts as live"

static const char *const texts[MP_CAVEATS] = {
    [MP_CAVEAT_OWN_MALLOC] = OWN_MALLOC,
    [MP_CAVEAT_SANITIZER] =
        "the program is built with AddressSanitizer or ThreadSanitizer, whose versions of some "
        "library functions allocate where no hook sees; profile a plain build",
    [MP_CAVEAT_NO_REDIRECTION] = "the system forbids redirecting the allocator's own functions, so "
                                 "only the standard ones are recorded",
    [MP_CAVEAT_DEEP_BINDING] = "a library was opened with RTLD_DEEPBIND, and calls a function of "
                               "the C library that could not be hooked" UNSEEN_CALLS,
    [MP_CAVEAT_NAMESPACE] =
        "a library was opened with dlmopen, and has a C library of its own" UNSEEN_CALLS,
    [MP_CAVEAT_BY_HANDLE] = "the program reaches the C library by its handle, where a function "
                            "could not be hooked" UNSEEN_CALLS,
    [MP_CAVEAT_PATCHED] =
        "a library overwrites the profiler's hooks, so later blocks or mappings may be missing",
    [MP_CAVEAT_SAVED_POINTERS] =
        "free or realloc could not be caught at its entry, so a block that is released through a "
        "pointer from before attaching counts as live until its address is used again",
    [MP_CAVEAT_NO_MORE_FILES] =
        "a process may no longer create files beside its capture, so the processes that it starts "
        "and its later windows are not recorded, and its file does not rotate; use mprun, or a "
        "directory that it may write to"};

/* A bit for each caveat. */
static _Atomic unsigned standing, published;

/* A note that a child of vfork has left for its parent. */
enum { NO_NOTE, NOTE_IN_USE, NOTE_WAITING };
static _Atomic unsigned child_note_state;
static char child_note[PATH_MAX];

static void put_note(mp_lane *lane, unsigned kind, const char *text)
{
    mp_lane_publish(
        lane, (mp_entry){.label = mp_own_label(MP_EVENT_NOTE, kind), .extra = mp_string_id(text)});
}

bool mp_caveats_leave_note(const char *text)
{
    unsigned empty = NO_NOTE;
    if (atomic_compare_exchange_strong(&child_note_state, &empty, NOTE_IN_USE)) {
        *(char *)mempcpy(child_note, text, strnlen(text, sizeof child_note - 1)) = 0;
        child_note_state = NOTE_WAITING;
    }
    mp_host.timer_stamp = 0;
    return mp_mode_now() == MP_MODE_RECORDING;
}

void mp_caveats_publish_one(mp_lane *lane, mp_caveat caveat)
{
    if (atomic_fetch_or(&published, 1u << caveat) >> caveat & 1)
        return;
    const char *text = texts[caveat];
    /* A run has many programs, and this is about one of them. */
    char named[LONGEST_NAME + sizeof OWN_MALLOC];
    if (caveat == MP_CAVEAT_OWN_MALLOC) {
        const char *name = program_invocation_short_name;
        name = name && *name ? name : "the program";
        stpcpy(mempcpy(named, name, strnlen(name, LONGEST_NAME)), text);
        text = named;
    }
    put_note(lane, caveat == MP_CAVEAT_NO_MORE_FILES ? MP_NOTE_PROCESS : MP_NOTE_BLOCKS, text);
    mp_descriptors_lock();
    mp_tell_keeper_note(&mp_process.run, text);
    mp_descriptors_unlock();
}

void mp_caveats_publish(mp_lane *lane)
{
    for (unsigned left = standing & ~published; left; left &= left - 1)
        mp_caveats_publish_one(lane, (mp_caveat)__builtin_ctz(left));
    unsigned waiting = NOTE_WAITING;
    if (child_note_state == waiting &&
        atomic_compare_exchange_strong(&child_note_state, &waiting, NOTE_IN_USE)) {
        put_note(lane, MP_NOTE_PROCESS, child_note);
        child_note_state = NO_NOTE;
    }
}

void mp_caveats_raise(mp_caveat caveat)
{
    atomic_fetch_or(&standing, 1u << caveat);
    mp_host.timer_stamp = 0;
}

void mp_caveats_reset(void)
{
    published = 0;
}

bool mp_caveats_any(void)
{
    return standing;
}

void mp_caveats_after_fork(void)
{
    child_note_state = NO_NOTE;
}
