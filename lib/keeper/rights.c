#include "lib/keeper/rights.h"

#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOBODY = 65534 };

static bool assumed;
static gid_t own_group;

void mp_rights_lower(mp_rights *least, mp_rights seen)
{
    if (!seen.user || geteuid() != 0)
        return;
    if (seen.user == (uid_t)-1 || (least->user && least->user != seen.user))
        *least = (mp_rights){NOBODY, NOBODY};
    else
        *least = (mp_rights){seen.user, seen.group ? seen.group : NOBODY};
}

/* The second number of its line. */
static unsigned effective_id(const char *text, const char *label)
{
    const char *line = strstr(text, label);
    const char *tab = line ? strchr(line + strlen(label), '\t') : NULL;
    return tab ? (unsigned)strtoul(tab, NULL, 10) : 0;
}

mp_rights mp_rights_in_status(const char *text)
{
    return (mp_rights){effective_id(text, "\nUid:\t"), effective_id(text, "\nGid:\t")};
}

bool mp_rights_assume(mp_rights lesser)
{
    if (!lesser.user)
        return true;
    assumed = true;
    own_group = getegid();
    /* Root needs no supplementary groups, so they are never restored. If dropping them is refused,
     * the process could not drop them either. */
    setgroups(0, NULL);
    return setegid(lesser.group) == 0 && seteuid(lesser.user) == 0;
}

void mp_rights_resume(void)
{
    if (assumed && seteuid(0) == 0)
        (void)!setegid(own_group);
    assumed = false;
}
