/* Calls after which a process may be unable to create files. Without a keeper to do that for it,
 * its capture is made beforehand, although it may have had no event yet. */
#include "capture/base/descriptors.h"
#include "capture/hooks/hooks.h"
#include "capture/session/stream.h"
#include "capture/session/visits.h"
#include "lib/session/messages.h"

#include <unistd.h>

#define SAME_USER ((uid_t)-1)

/* The keeper is told while the process can still be believed. False if there is one. */
static bool prepare_alone(uid_t user)
{
    if (mp_mode_now() == MP_MODE_OFF || !mp_may_lock())
        return false;
    int error = errno;
    mp_descriptors_lock();
    bool kept = mp_tell_keeper(&mp_process.run, MP_MESSAGE_USER,
                               user == SAME_USER ? geteuid() : user, NULL);
    mp_descriptors_unlock();
    errno = error;
    if (!kept)
        mp_open_stream_if_due();
    return !kept;
}

static void check_what_is_left(void)
{
    mp_visit visit;
    if (mp_visit_begin(&visit, false))
        mp_stream_check_rights(visit.lane);
    mp_visit_end(&visit);
}

static bool is_another_user(uid_t user)
{
    return user != SAME_USER && user != geteuid();
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments come with their own
#define RIGHTS_HOOK(name, gives_up_rights, new_user, parameters, arguments) \
    MP_HOOK int name parameters                                             \
    {                                                                       \
        bool alone = gives_up_rights && prepare_alone(new_user);            \
        int result = MP_REAL(name) arguments;                               \
        if (alone)                                                          \
            check_what_is_left();                                           \
        return result;                                                      \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define USER_HOOK(name, parameters, arguments) \
    RIGHTS_HOOK(name, is_another_user(user), user, parameters, arguments)

USER_HOOK(setuid, (uid_t user), (user))
USER_HOOK(seteuid, (uid_t user), (user))
USER_HOOK(setreuid, (uid_t real, uid_t user), (real, user))
USER_HOOK(setresuid, (uid_t real, uid_t user, uid_t saved), (real, user, saved))
RIGHTS_HOOK(chroot, true, SAME_USER, (const char *path), (path))
