#include "capture/record/title.h"

#include "capture/stacks/definitions.h"
#include "lib/base/secrets/mask.h"

#include <errno.h>
#include <string.h>

enum { TITLE_SIZE = 256 };

/* Other strings follow it on the main stack, so a 0 byte ends it whatever the program writes. */
static const char *first_argument = "";
static char latest[TITLE_SIZE];

void mp_title_locate(void)
{
    if (program_invocation_name)
        first_argument = program_invocation_name;
    mp_title_reset();
}

void mp_title_reset(void)
{
    size_t length = strnlen(first_argument, TITLE_SIZE - 1);
    memcpy(latest, first_argument, length);
    latest[length] = 0;
}

void mp_title_publish_if_changed(mp_lane *lane)
{
    if (strncmp(latest, first_argument, TITLE_SIZE - 1) == 0)
        return;
    mp_title_reset();
    char title[TITLE_SIZE];
    memcpy(title, latest, sizeof title);
    /* A word that is cut may no longer show that it holds a secret. */
    char *last_space = strlen(title) == TITLE_SIZE - 1 ? strrchr(title, ' ') : NULL;
    if (last_space)
        *last_space = 0;
    mp_mask_secrets_in_line(title);
    mp_lane_publish(lane, (mp_entry){.label = mp_own_label(MP_EVENT_MARK, MP_MARK_TITLE),
                                     .extra = mp_string_id(title)});
}
