/* posix_spawn, system, popen and wordexp, whose exec no hook sees. */
#include "capture/hooks/hooks.h"
#include "capture/hooks/shell.h"
#include "capture/hooks/toggle.h"
#include "capture/session/children.h"
#include "capture/session/successor.h"

#include <dlfcn.h>
#include <paths.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <wordexp.h>

#define SPAWN_HOOK(name, how)                                                                     \
    MP_HOOK int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,     \
                     const posix_spawnattr_t *attributes, char *const argv[], char *const envp[]) \
    {                                                                                             \
        MP_PREPARE_SUCCESSOR(path, MP_IN_CHILD | (how), envp);                                    \
        mp_children_expect();                                                                     \
        pid_t unasked, *child = pid ? pid : &unasked;                                             \
        bool aside = mp_toggle_step_aside();                                                      \
        int failure = MP_REAL(name)(child, path, actions, attributes, argv, envp);                \
        mp_toggle_step_back(aside);                                                               \
        if (!failure)                                                                             \
            mp_successor_announce(*child);                                                        \
        return failure;                                                                           \
    }

SPAWN_HOOK(posix_spawn, 0)
SPAWN_HOOK(posix_spawnp, MP_BY_SEARCH)

MP_HOOK int system(const char *command)
{
    mp_children_expect();
    /* Stepping aside for the whole of the real one would leave us deaf while the command runs. */
    if (command && mp_toggle_is_ignored())
        return mp_run_in_shell(command);
    if (command)
        mp_successor_examine(_PATH_BSHELL, MP_IN_CHILD, environ);
    return MP_REAL(system)(command);
}

MP_HOOK FILE *popen(const char *command, const char *mode)
{
    mp_children_expect();
    mp_successor_examine(_PATH_BSHELL, MP_IN_CHILD, environ);
    bool aside = mp_toggle_step_aside();
    FILE *pipe = MP_REAL(popen)(command, mode);
    mp_toggle_step_back(aside);
    return pipe;
}

MP_HOOK int wordexp(const char *words, wordexp_t *found, int flags)
{
    bool aside = !(flags & WRDE_NOCMD) && mp_toggle_step_aside();
    int failure = MP_REAL(wordexp)(words, found, flags);
    mp_toggle_step_back(aside);
    return failure;
}

#ifdef __x86_64__
/* Before glibc 2.36, dlsym can give the oldest version, which hands unknown files to the shell. */
static void prefer_current_version(mp_next_function *next)
{
    if (next->function == dlvsym(RTLD_NEXT, next->name, "GLIBC_2.2.5"))
        next->function = dlvsym(RTLD_NEXT, next->name, "GLIBC_2.15");
}

__attribute__((constructor)) static void prefer_current_versions(void)
{
    mp_real_resolve();
    prefer_current_version(MP_NEXT(posix_spawn));
    prefer_current_version(MP_NEXT(posix_spawnp));
}
#endif
