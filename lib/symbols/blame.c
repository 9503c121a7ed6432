#include "lib/symbols/blame.h"

static bool is_native_code(mp_role role)
{
    return role >= MP_ROLE_UNNAMED_LIBRARY && role <= MP_ROLE_OWN_WITHOUT_LINE;
}

/* Code from a string is the program only if no file's code has run it, as with `python -c`. */
static mp_frame_facts facts_under(const mp_suspects *outer, uint32_t frame,
                                  const mp_frame_facts *facts)
{
    mp_frame_facts its = facts[frame];
    unsigned first = its.traits & MP_TRAIT_GENERATED ? facts[outer->frames[0]].traits : 0;
    if (first & MP_TRAIT_PYTHON && !(first & MP_TRAIT_GENERATED && outer->rank == MP_ROLE_OWN))
        its.role = MP_ROLE_PYTHON_LIBRARY;
    return its;
}

static mp_suspects accuse(const mp_suspects *outer, uint32_t frame, const mp_frame_facts *its,
                          const mp_frame_facts *facts)
{
    mp_suspects next = {
        .frames = {frame}, .rank = its->role, .in_launcher = its->traits & MP_TRAIT_LAUNCHER};
    if (its->role == outer->rank && its->role > MP_ROLE_RUNTIME &&
        !((its->traits | facts[outer->frames[0]].traits) & MP_TRAIT_PYTHON)) {
        bool recurses = facts[outer->frames[0]].owner == its->owner;
        for (size_t i = 1; i < MP_SUSPECTS; i++)
            next.frames[i] = outer->frames[i - !recurses];
    }
    return next;
}

/* Whether a frame says more than `inner` of what the first suspect has called. */
static bool tells_more(const mp_suspects *suspects, uint32_t frame, const mp_frame_facts *facts)
{
    const mp_frame_facts *its = &facts[frame], *inner = &facts[suspects->inner];
    if (facts[suspects->frames[0]].traits & MP_TRAIT_PYTHON)
        return !suspects->is_indirect && its->traits & MP_TRAIT_NAMED_IMPORT;
    if (!is_native_code(its->role))
        return false;
    return !suspects->inner || (its->role >= inner->role && !(its->traits & MP_TRAIT_ALLOCATES));
}

mp_suspects mp_suspects_after(mp_suspects suspects, uint32_t frame, const mp_frame_facts *facts)
{
    const mp_frame_facts here = facts_under(&suspects, frame, facts), *its = &here;
    if (suspects.in_launcher && its->traits & MP_TRAIT_ENTRY)
        suspects.rank = MP_ROLE_LAUNCHER;
    /* The outermost package is the application, and those that it calls are its libraries. */
    bool is_dependency = its->role == MP_ROLE_PACKAGE && suspects.rank == MP_ROLE_PACKAGE &&
                         its->owner != facts[suspects.frames[0]].owner;
    if (its->role >= suspects.rank && !is_dependency)
        return accuse(&suspects, frame, its, facts);
    if (tells_more(&suspects, frame, facts))
        suspects.inner = frame;
    if (its->traits & MP_TRAIT_PYTHON)
        suspects.in_launcher &= (its->traits & MP_TRAIT_IMPORT) != 0;
    suspects.is_indirect |=
        its->role != MP_ROLE_ALLOCATOR && !(its->traits & (MP_TRAIT_WRAPPER | MP_TRAIT_IMPORT));
    return suspects;
}
