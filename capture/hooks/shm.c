/* System V shared memory, recorded as shared anonymous mappings. */
#include "capture/hooks/hooks.h"
#include "lib/base/os.h"

#include <sys/mman.h>
#include <sys/shm.h>

/* shmdt is not told a size, so each attachment's is kept. A start of 0 marks a free place. */
typedef struct {
    _Atomic uintptr_t start;
    _Atomic size_t size;
} attachment;

enum { ATTACHMENTS_IN_A_PAGE = 255 };

typedef struct attachment_page {
    _Atomic(struct attachment_page *) next;
    attachment all[ATTACHMENTS_IN_A_PAGE];
} attachment_page;

static _Atomic(attachment_page *) attachment_pages;

static attachment *replace_start(uintptr_t old, uintptr_t start, size_t *old_size)
{
    for (attachment_page *page = attachment_pages; page; page = page->next) {
        for (attachment *at = page->all; at < page->all + ATTACHMENTS_IN_A_PAGE; at++) {
            uintptr_t expected = old;
            *old_size = at->size;
            if (at->start == old && atomic_compare_exchange_strong(&at->start, &expected, start))
                return at;
        }
    }
    return NULL;
}

/* Returns its size, or 0 if there was none. */
static size_t forget_attachment(const void *start)
{
    size_t size;
    return start && replace_start((uintptr_t)start, 0, &size) ? size : 0;
}

static void remember_attachment(const void *start, size_t size)
{
    forget_attachment(start); /* one that ended by munmap */
    size_t old_size;
    attachment *place;
    while (!(place = replace_start(0, (uintptr_t)start, &old_size))) {
        attachment_page *page = mp_os_map(sizeof *page, -1), *first = attachment_pages;
        if (!page)
            return;
        do
            page->next = first;
        while (!atomic_compare_exchange_weak(&attachment_pages, &first, page));
    }
    place->size = size;
}

MP_HOOK void *shmat(int id, const void *hint, int flags)
{
    if (!mp_enter_mapping(MP_CALLER))
        return MP_REAL(shmat)(id, hint, flags);
    void *start = MP_REAL(shmat)(id, hint, flags);
    int error = errno;
    struct shmid_ds segment;
    bool exists = shmctl(id, IPC_STAT, &segment) == 0;
    if (exists && start != MAP_FAILED)
        remember_attachment(start, segment.shm_segsz);
    errno = error;
    if (exists)
        mp_leave_mapped(NULL, start, segment.shm_segsz, MP_MAP_SHARED, -1, &MP_CALLER_REGISTERS());
    else
        mp_leave();
    return start;
}

MP_HOOK int shmdt(const void *start)
{
    size_t size = forget_attachment(start);
    if (!size || !mp_enter_mapping(MP_CALLER))
        return MP_REAL(shmdt)(start);
    mp_pending pending;
    mp_begin_unmap(&pending, MP_CALL_MUNMAP, start, size);
    int result = MP_REAL(shmdt)(start);
    mp_leave_unmapped(&pending, result == 0);
    return result;
}
