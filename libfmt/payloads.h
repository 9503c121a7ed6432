/* Encodes the small payloads, and the entries of definitions. Nothing here allocates. Each put
 * returns the new end; the caller has made room, and has checked that texts are within the limit.
 */
#ifndef MP_LIBFMT_PAYLOADS_H
#define MP_LIBFMT_PAYLOADS_H

#include <mp/format.h>

/* Enough for any one put below, apart from its texts and entries. */
enum { MP_PAYLOAD_OVERHEAD = 96 };

uint8_t *mp_put_file(uint8_t *out, const char *writer, uint64_t id, uint32_t streams);
uint8_t *mp_put_ending(uint8_t *out, mp_end_reason reason, uint32_t code);
uint8_t *mp_put_missing(uint8_t *out, uint32_t count, uint64_t witness);

size_t mp_stream_header_bound(const mp_stream_header *header);
uint8_t *mp_put_stream_header(uint8_t *out, const mp_stream_header *header);

/* Fields may come in any order, so these may follow a header. */
uint8_t *mp_put_link(uint8_t *out, mp_link link, uint64_t stream);
uint8_t *mp_put_argument(uint8_t *out, const char *argument, size_t size);

/* The start of a run, which `size` bytes of entries must follow. A string entry is a blob. */
uint8_t *mp_put_run(uint8_t *out, uint8_t table, uint32_t first_id, size_t size);
uint8_t *mp_put_module(uint8_t *out, const mp_module *module);
uint8_t *mp_put_frame(uint8_t *out, const mp_frame *frame);
uint8_t *mp_put_stack(uint8_t *out, uint32_t id, uint32_t parent, uint32_t frame);

#endif
