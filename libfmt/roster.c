#include "libfmt/roster.h"

#include <string.h>

static bool keep_text(mp_roster *roster, const char **text)
{
    return !*text || (*text = mp_arena_text(NULL, &roster->texts, *text, strlen(*text)));
}

bool mp_roster_add_member(mp_roster *roster, mp_member member)
{
    return keep_text(roster, &member.path) && MP_PUSH(NULL, roster->members, member);
}

bool mp_roster_add_note(mp_roster *roster, mp_roster_note note)
{
    return keep_text(roster, &note.text) && MP_PUSH(NULL, roster->notes, note);
}

void mp_roster_free(mp_roster *roster)
{
    MP_CLEAR(NULL, roster->members);
    MP_CLEAR(NULL, roster->notes);
    MP_CLEAR(NULL, roster->statuses);
    mp_arena_clear(NULL, &roster->texts);
}
