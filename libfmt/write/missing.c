#include "libfmt/missing.h"

#include "libfmt/payloads.h"
#include "libfmt/write/writer_state.h"

mp_status mp_writer_missing(mp_writer *writer, uint32_t count, uint64_t witness)
{
    mp_status status = mp_writer_require(writer, false);
    if (status != MP_OK)
        return status;
    uint8_t payload[MP_PAYLOAD_OVERHEAD];
    uint8_t *end = mp_put_missing(payload, count, witness);
    mp_output_put(&writer->output, (mp_record){.type = MP_RECORD_MISSING}, payload,
                  (size_t)(end - payload));
    return mp_writer_status(writer);
}

uint64_t mp_writer_open_stream(const mp_writer *writer)
{
    return writer->next.stream;
}
