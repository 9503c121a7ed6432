#include "lib/diagnose/finding.h"

#include "lib/base/text.h"

#include <stdarg.h>
#include <string.h>

void mp_finding_set(mp_check_finding *found, const char *cause, bool certain, const char *format,
                    ...)
{
    found->cause = cause;
    found->certain = certain;
    found->advice[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(found->message, sizeof found->message, format, arguments);
    va_end(arguments);
}

void mp_finding_advise(mp_check_finding *found, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(found->advice, sizeof found->advice, format, arguments);
    va_end(arguments);
}

mp_command_word mp_command_word_of(const char *name)
{
    mp_command_word word = {"./"};
    size_t start = name[0] == '-' ? 2 : 0, room = sizeof word.text - start;
    if (strcmp(name, STANDARD_INPUT_NAME) == 0 ||
        mp_text_escape(word.text + start, room, MP_TEXT_SHELL, name) >= room)
        return (mp_command_word){"FILE"};
    return word;
}
