/* What the ways of healing share (format.md, 10). Each looks at one file and at what an audit
 * marked in it, and adds edits to a patch. None judges the result: the next audit does, so a
 * rebuilt record counts only if both its hashes are right. */
#ifndef MP_LIBFMT_HEAL_HEALER_H
#define MP_LIBFMT_HEAL_HEALER_H

#include "libfmt/heal/patch.h"
#include "libfmt/input/window.h"

typedef enum {
    MP_LANDMARK_HOLE,  /* unreadable bytes */
    MP_LANDMARK_BREAK, /* an intact record that does not follow from those before it; no length */
    MP_LANDMARK_SIGNATURE,
    MP_LANDMARK_PARITY,
    MP_LANDMARK_SEAL
} mp_landmark_kind;

typedef struct {
    uint64_t offset, length;
    mp_landmark_kind kind;
} mp_landmark;

/* In order of offset. What lies beyond the most that are listed is not healed. */
typedef MP_VECTOR(mp_landmark) mp_landmarks;
enum { MP_MOST_PARITY_LANDMARKS = 1 << 20, MP_MOST_OTHER_LANDMARKS = 1 << 15, MP_MOST_COPIES = 8 };

typedef struct {
    mp_file_pool *files;
    const mp_file *file;
    const mp_landmarks *landmarks;
    const mp_file *copies[MP_MOST_COPIES]; /* other inputs that hold the same capture */
    size_t copy_count;
    bool was_rebuilt; /* parity has had its turn, so the file is no longer as it was found */
    mp_patch *patch;
    mp_read_window window;
    /* Work that is left, in units of about a nanosecond, so that no file makes a search last. */
    uint64_t search_budget, flip_budget;
    const char *obstacle; /* the id of the rule that last kept a group from being healed */
    int error;            /* an errno. It sticks, and ends all work. */
} mp_healer;

/* Each of these adds what it can to the patch. */
void mp_heal_by_parity(mp_healer *healer);
void mp_heal_by_copies(mp_healer *healer);
void mp_heal_flips(mp_healer *healer);

/* Valid until the next call. NULL if the file has no such bytes, or after an error. */
static inline const uint8_t *mp_healer_view(mp_healer *healer, const mp_file *file, uint64_t offset,
                                            size_t size)
{
    enum { AHEAD = 4096 }; /* so that holes side by side do not take a read each */
    const uint8_t *view = NULL;
    if (!healer->error && offset <= file->size && size <= file->size - offset)
        healer->error =
            mp_window_view(healer->files, &healer->window, file, offset, size, AHEAD, &view);
    return healer->error ? NULL : view;
}

/* False if the work may not be done. */
static inline bool mp_healer_spend(mp_healer *healer, uint64_t work)
{
    healer->search_budget -= MP_LOWER(healer->search_budget, work);
    return healer->search_budget && !healer->error;
}

static inline void mp_healer_replace(mp_healer *healer, size_t rank, uint64_t from, uint64_t to,
                                     const uint8_t *bytes, size_t size)
{
    if (!healer->error)
        healer->error = mp_patch_replace(healer->patch, (uint32_t)rank, from, to, bytes, size);
}

static inline uint64_t mp_landmark_end(const mp_landmark *landmark)
{
    return landmark->offset + landmark->length;
}

static inline bool mp_landmark_is_damage(const mp_landmark *landmark)
{
    return landmark->kind <= MP_LANDMARK_BREAK;
}

/* The difference, or 0 if that would be negative. */
static inline uint64_t mp_before(uint64_t offset, uint64_t distance)
{
    return offset - MP_LOWER(offset, distance);
}

#endif
