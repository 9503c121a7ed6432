#include "lib/symbols/extras.h"

#include "lib/symbols/binary.h"

#include <inttypes.h>
#include <stdio.h>

mp_module mp_details_module(const mp_module *module, char path[MP_EXTRA_PATH_SIZE])
{
    char id[MP_BUILD_ID_TEXT_SIZE];
    mp_build_id_text(module, id);
    snprintf(path, MP_EXTRA_PATH_SIZE, "[details] %s", *id ? id : module->path);
    return (mp_module){.path = path};
}

mp_module mp_jit_module(uint64_t stream_id, char path[MP_EXTRA_PATH_SIZE])
{
    snprintf(path, MP_EXTRA_PATH_SIZE, "[jit] %016" PRIx64, stream_id);
    return (mp_module){.path = path};
}

mp_status mp_embedded_details(mp_reader *reader, const mp_module *module, uint64_t address,
                              size_t count, const mp_symbol **details)
{
    char path[MP_EXTRA_PATH_SIZE];
    mp_module extra = mp_details_module(module, path);
    size_t levels;
    mp_status status = mp_reader_symbols(reader, &extra, address, details, &levels);
    if (!levels || levels != count)
        *details = NULL;
    return status == MP_END ? MP_OK : status;
}

mp_status mp_embedded_jit_symbols(mp_reader *reader, size_t stream, uint64_t address,
                                  const mp_symbol **symbols, size_t *count)
{
    char path[MP_EXTRA_PATH_SIZE];
    mp_module extra = mp_jit_module(mp_reader_stream(reader, stream)->header.id, path);
    return mp_reader_symbols(reader, &extra, address, symbols, count);
}
