/* Calls after which a process may be unable to create its capture. Without a keeper to do that for
 * it, the file is made now, although the process has had no event yet. */
#include "capture/descriptors.h"
#include "capture/hooks/hooks.h"
#include "libsession/messages.h"

#include <unistd.h>

static void open_while_allowed(bool gives_up_rights)
{
    if (!gives_up_rights || mp_mode_now() != MP_MODE_READY || !mp_is_own_process())
        return;
    int error = errno;
    mp_descriptors_lock();
    bool kept = mp_tell_keeper(&mp_process.run, MP_MESSAGE_LOOK, 0, NULL);
    mp_descriptors_unlock();
    errno = error;
    if (!kept)
        mp_record_nothing();
}

static bool is_another_user(uid_t user)
{
    return user != (uid_t)-1 && user != geteuid();
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments come with their own
#define RIGHTS_HOOK(name, gives_up_rights, parameters, arguments) \
    MP_NEXT(name);                                                \
    MP_HOOK int name parameters                                   \
    {                                                             \
        open_while_allowed(gives_up_rights);                      \
        return MP_REAL(name) arguments;                           \
    }
// NOLINTEND(bugprone-macro-parentheses)

RIGHTS_HOOK(setuid, is_another_user(user), (uid_t user), (user))
RIGHTS_HOOK(seteuid, is_another_user(user), (uid_t user), (user))
RIGHTS_HOOK(setreuid, is_another_user(user), (uid_t real, uid_t user), (real, user))
RIGHTS_HOOK(setresuid, is_another_user(user), (uid_t real, uid_t user, uid_t saved),
            (real, user, saved))
RIGHTS_HOOK(chroot, true, (const char *path), (path))
