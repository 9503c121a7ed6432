/* A capture names the modules to read for symbols, and a process that has stopped being root can
 * name any file. So root reads them with that process's rights. */
#ifndef MP_KEEPER_RIGHTS_H
#define MP_KEEPER_RIGHTS_H

#include <stdbool.h>
#include <sys/types.h>

/* The least that a process is known to have had. A user of 0 stands for mprun's own rights. */
typedef struct {
    uid_t user;
    gid_t group;
} mp_rights;

/* After two different users, only what anybody may read is left. */
void mp_rights_lower(mp_rights *least, mp_rights seen);

/* From the text of /proc/PID/status. */
mp_rights mp_rights_in_status(const char *text);

/* Has this process act with those rights, or returns false. mp_rights_resume must follow either
 * way.
 */
bool mp_rights_assume(mp_rights lesser);
void mp_rights_resume(void);

#endif
