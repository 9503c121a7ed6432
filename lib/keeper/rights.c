#include "lib/keeper/rights.h"

#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOBODY = 65534 };

static bool assumed;
static gid_t own_group;

void rights_lower(rights *least, rights seen)
{
    if (!seen.user || geteuid() != 0)
        return;
    if (seen.user == (uid_t)-1 || (least->user && least->user != seen.user))
        *least = (rights){NOBODY, NOBODY};
    else
        *least = (rights){seen.user, seen.group ? seen.group : NOBODY};
}

/* The second number of its line. */
static unsigned effective_id(const char *text, const char *label)
{
    const char *line = strstr(text, label);
    const char *tab = line ? strchr(line + strlen(label), '\t') : NULL;
    return tab ? (unsigned)strtoul(tab, NULL, 10) : 0;
}

rights rights_in_status(const char *text)
{
    return (rights){effective_id(text, "\nUid:\t"), effective_id(text, "\nGid:\t")};
}

bool rights_assume(rights lesser)
{
    if (!lesser.user)
        return true;
    assumed = true;
    own_group = getegid();
    /* Root needs none, so they stay dropped. Where that is refused, so it was to the process. */
    setgroups(0, NULL);
    return setegid(lesser.group) == 0 && seteuid(lesser.user) == 0;
}

void rights_resume(void)
{
    if (assumed && seteuid(0) == 0)
        (void)!setegid(own_group);
    assumed = false;
}
