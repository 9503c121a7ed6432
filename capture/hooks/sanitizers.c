/* AddressSanitizer's shared runtime ends the program unless it is the first library. Its reason,
 * that it must see every allocation, is met: the hooks pass each one on to it. */
#include "capture/hooks/hooks.h"

const char *__asan_default_options(void);
MP_HOOK const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
