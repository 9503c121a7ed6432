#include "fuzz/support/captures.h"

#include "lib/base/hash.h"
#include "tests/support/forge.h"

enum { MOST_EVENTS = 5000 };

blob fuzz_capture(const uint8_t *data, size_t size)
{
    blob file = blob_of(data, size);
    if (mp_hash(data, size) % 8)
        forge_rehash(&file);
    return file;
}

bool fuzz_too_long(blob *files, size_t count)
{
    mp_reader *reader = read_blobs(files, count, READ_LAZILY);
    uint64_t events = 0;
    for (size_t i = 0; i < count; i++)
        events += mp_reader_input(reader, i)->events;
    mp_reader_free(reader);
    return events > MOST_EVENTS;
}
