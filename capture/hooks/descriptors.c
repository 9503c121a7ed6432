/* Calls that could take a descriptor that another thread of ours is using. Its number would then
 * be the host's next file, which we would write to or close. */
#include "capture/base/descriptors.h"

#include "capture/hooks/hooks.h"

#include <unistd.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments come with their own
#define LENDING_HOOK(name, parameters, arguments) \
    MP_HOOK int name parameters                   \
    {                                             \
        mp_descriptors_lend();                    \
        int result = MP_REAL(name) arguments;     \
        mp_descriptors_take_back();               \
        return result;                            \
    }
// NOLINTEND(bugprone-macro-parentheses)

LENDING_HOOK(close, (int fd), (fd))
LENDING_HOOK(dup2, (int from, int to), (from, to))
LENDING_HOOK(dup3, (int from, int to, int flags), (from, to, flags))

#if __GLIBC_PREREQ(2, 34)
LENDING_HOOK(close_range, (unsigned first, unsigned last, int flags), (first, last, flags))

MP_HOOK void closefrom(int first)
{
    mp_descriptors_lend();
    MP_REAL(closefrom)(first);
    mp_descriptors_take_back();
}
#endif
