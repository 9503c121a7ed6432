/* The C library's system() starts a shell and waits for it in one call. This one starts it through
 * our hook of posix_spawn, so that something can be done between the two. */
#ifndef MP_CAPTURE_SHELL_H
#define MP_CAPTURE_SHELL_H

/* As system(), for a command that is not NULL. */
int mp_run_in_shell(const char *command);

#endif
