#include "libfmt/heal/patch.h"

#include "libfmt/input/spool.h"
#include "libfmt/input_file.h"

#include <errno.h>
#include <string.h>

enum { MOST_IN_MEMORY = 12 << 20 };

int mp_patch_replace(mp_patch *patch, uint32_t rank, uint64_t from, uint64_t to,
                     const uint8_t *bytes, size_t size)
{
    mp_file_pool *files = patch->files;
    mp_patch_edit edit = {.from = from,
                          .to = to,
                          .kept_at = patch->bytes.count,
                          .size = size,
                          .order = (uint64_t)rank << 32 | patch->edits.count,
                          .spooled = size && files->patched_bytes + size > MOST_IN_MEMORY};
    if (from == to && !size)
        return 0;
    if (edit.spooled) {
        edit.kept_at = files->spool_size;
        int error = mp_spool_append(files, bytes, size);
        if (error)
            return error;
    } else if (size) {
        if (!MP_RESERVE(files->allocator, patch->bytes, patch->bytes.count + size))
            return ENOMEM;
        memcpy(patch->bytes.items + patch->bytes.count, bytes, size);
        patch->bytes.count += size;
        files->patched_bytes += size;
    }
    return MP_PUSH(files->allocator, patch->edits, edit) ? 0 : ENOMEM;
}

static int read_new(mp_patch *patch, const mp_patch_edit *edit, uint8_t *out, size_t size,
                    uint64_t at)
{
    mp_file spool = {.fd = patch->files->spool, .size = patch->files->spool_size};
    if (edit->spooled)
        return mp_file_read(patch->files, &spool, out, size, edit->kept_at + at);
    memcpy(out, patch->bytes.items + edit->kept_at + at, size);
    return 0;
}

/* How many edits start at or before the offset. */
static size_t edits_up_to(const mp_patch *patch, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = patch->edits.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (patch->edits.items[middle].start <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int read_patched(void *context, void *buffer, size_t size, uint64_t offset)
{
    mp_patch *patch = context;
    int error = 0;
    for (uint8_t *out = buffer; size && !error;) {
        size_t next = edits_up_to(patch, offset), part = size;
        const mp_patch_edit *edit = next ? &patch->edits.items[next - 1] : &(mp_patch_edit){0};
        uint64_t within = offset - edit->start;
        if (within < edit->size) {
            part = (size_t)MP_LOWER(size, edit->size - within);
            error = read_new(patch, edit, out, part, within);
        } else {
            if (next < patch->edits.count)
                part = (size_t)MP_LOWER(size, patch->edits.items[next].start - offset);
            error = mp_file_read(patch->files, &patch->below, out, part,
                                 edit->to + within - edit->size);
        }
        out += part;
        offset += part;
        size -= part;
    }
    return error;
}

static int by_order(const void *left, const void *right)
{
    return MP_ORDER(((const mp_patch_edit *)left)->order, ((const mp_patch_edit *)right)->order);
}

void mp_patch_apply(mp_patch *patch, mp_file *file)
{
    MP_SORT(patch->edits, by_order);
    uint64_t passed = 0, size = 0;
    for (size_t i = 0; i < patch->edits.count; i++) {
        mp_patch_edit *edit = &patch->edits.items[i];
        edit->from = MP_LOWER(MP_HIGHER(edit->from, passed), file->size);
        edit->to = MP_LOWER(MP_HIGHER(edit->to, edit->from), file->size);
        edit->start = size + edit->from - passed;
        size = edit->start + edit->size;
        passed = edit->to;
    }
    mp_file_move(patch->files, file, &patch->below);
    *file = (mp_file){.source = {read_patched, patch, size + patch->below.size - passed},
                      .wrapper = patch->below.wrapper,
                      .wrapper_status = patch->below.wrapper_status};
    file->size = file->source.size;
}

void mp_patch_free(mp_patch *patch)
{
    while (patch) {
        const mp_allocator *allocator = patch->files->allocator;
        mp_patch *earlier = patch->earlier;
        mp_file_close(patch->files, &patch->below);
        mp_release(allocator, patch->edits.items);
        mp_release(allocator, patch->bytes.items);
        mp_release(allocator, patch);
        patch = earlier;
    }
}
