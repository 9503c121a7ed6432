#include "libfmt/input/window.h"

#include <errno.h>
#include <string.h>

int mp_window_view(mp_file_pool *files, mp_read_window *window, const mp_file *file,
                   uint64_t offset, size_t size, size_t ahead, const uint8_t **view)
{
    mp_buffer *bytes = &window->bytes;
    if (window->file != file || offset < window->offset || offset - window->offset > bytes->count) {
        window->file = file;
        window->offset = offset;
        bytes->count = 0;
    }
    size_t passed = (size_t)(offset - window->offset), held = bytes->count - passed;
    if (size > held || !bytes->items) {
        /* Moving no more than was passed keeps the work linear. */
        if (bytes->items && passed >= held) {
            memmove(bytes->items, bytes->items + passed, held);
            window->offset = offset;
            bytes->count = held;
            passed = 0;
        }
        size_t wanted = (size_t)MP_LOWER(size + ahead, file->size - offset);
        if (!MP_RESERVE(files->allocator, *bytes, passed + wanted + 1))
            return ENOMEM;
        int error =
            mp_file_read(files, file, bytes->items + bytes->count, wanted - held, offset + held);
        if (error)
            return error;
        bytes->count = passed + wanted;
    }
    *view = bytes->items + passed;
    return 0;
}
