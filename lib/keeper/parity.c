#include "lib/keeper/parity.h"

#include "lib/base/os.h"

#include <fcntl.h>

/* The other processes get their turn after so many groups. A busy host wins some of the commits. */
enum { GROUPS_AT_ONCE = 4, TRIES = 8 };

_Static_assert((int)MP_PARITY_RECORD_MAX < (int)MP_INSERTION_MAX, "any record can be inserted");

/* The size of the first records that one insertion takes. */
static size_t first_portion(const uint8_t *records, size_t size)
{
    size_t taken = 0;
    mp_record record;
    for (int count = 0; count < 3 && taken < size && mp_record_decode(records + taken, &record) &&
                        taken + MP_HEADER_SIZE + record.stored_size <= MP_INSERTION_MAX;
         count++)
        taken += MP_HEADER_SIZE + record.stored_size;
    return taken;
}

static bool insert(mp_watch *w, const mp_buffer *records)
{
    for (size_t done = 0, tries = 0; done < records->count;) {
        size_t size = first_portion(records->items + done, records->count - done);
        if (mp_drain_insert(&w->drain, records->items + done, size)) {
            done += size;
            w->seen_generation++; /* this commit is no sign that the host is busy */
        } else if (++tries == TRIES) {
            return false;
        }
    }
    return true;
}

/* The state moves on only by what the file shows, which an earlier program may have written. */
static bool add_group(mp_watch *w, int fd)
{
    mp_source file = mp_descriptor_source(&fd);
    if (mp_protection_survey(&w->protection, &file) != 0 ||
        !mp_protection_is_due(&w->protection, file.size))
        return false;
    mp_protection next = w->protection;
    mp_buffer records = {0};
    uint8_t *bytes = malloc(MP_GROUP_SIZE);
    bool added = bytes && file.read(file.context, bytes, MP_GROUP_SIZE, next.covered) == 0 &&
                 mp_protect(NULL, &next, bytes, MP_GROUP_SIZE, false, &records) == MP_OK &&
                 insert(w, &records);
    free(bytes);
    free(records.items);
    return added;
}

void mp_watch_add_parity(mp_watch *w, unsigned percent)
{
    enum { PAUSE = MP_GROUP_SIZE / 4 };
    w->protection.percent = percent;
    if (!percent || w->funnel || w->over || !w->drain.tail || !mp_watch_map_whole_tail(w) ||
        !mp_drain_refresh(&w->drain))
        return;
    uint64_t length = w->drain.state.segment.totals.length;
    if (length < w->next_parity || !mp_protection_is_due(&w->protection, length))
        return;
    int fd = w->files.fd >= 0 ? w->files.fd
                              : mp_open_if_same_file(w->files.path, w->files.identity, O_RDONLY);
    int added = 0;
    while (fd >= 0 && added < GROUPS_AT_ONCE && add_group(w, fd))
        added++;
    w->next_parity = added ? 0 : length + PAUSE;
    if (fd != w->files.fd)
        mp_os_close(fd);
}
