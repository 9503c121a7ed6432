#include "lib/diagnose/findings.h"

#include <string.h>

mp_check_finding *mp_checkup_add(mp_checkup *check)
{
    if (check->finding_count < MAX_FINDINGS)
        check->finding_count++;
    return &check->findings[check->finding_count - 1];
}

bool mp_checkup_has(const mp_checkup *check, const char *cause)
{
    for (size_t i = 0; i < check->finding_count; i++) {
        if (strcmp(check->findings[i].cause, cause) == 0)
            return true;
    }
    return false;
}
