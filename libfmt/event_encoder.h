/* Builds one EVENTS payload at a time. It allocates nothing, so it may run inside malloc.
 * The struct is about 6 MiB, of which only the part in use is touched; any content is a valid
 * state for mp_event_encoder_begin. */
#ifndef MP_LIBFMT_EVENT_ENCODER_H
#define MP_LIBFMT_EVENT_ENCODER_H

#include "libfmt/columns.h"
#include "libfmt/record.h"

enum {
    MP_EVENTS_PAYLOAD_MAX = 320 << 10, /* no payload from this encoder is larger */
    MP_ENCODER_SLOTS = 2 * MP_MAX_EVENTS
};

/* A block event is an alloc or a free that has an address, no weight or value, a kind below 32 and
 * a size below this limit: nearly every event. Its shape fits one word, its key. */
enum { MP_BLOCK_SIZE_LIMIT = 1 << 21 };

/* `call` is 32 x type + kind. */
static inline uint64_t mp_block_key(uint32_t stack, uint32_t size, uint32_t call)
{
    return (uint64_t)stack << 32 | size << 10 | call;
}

typedef struct {
    uint64_t address, key;
    uint32_t tid;
} mp_block_event;

/* All that an event needs of its shape. */
typedef struct {
    uint32_t code; /* in mode 0, as stored */
    uint8_t code_size;
    uint8_t bin;   /* 0 unless it is an alloc's */
    uint16_t slot; /* its low bits */
} mp_shape_use;

typedef struct {
    uint64_t key; /* a block event's, or else the mark of a wide shape and its index */
    mp_shape_use use;
} mp_shape;

/* One that does not fit a key. */
typedef struct {
    uint64_t size, traits, weight, value, text;
} mp_wide_shape;

typedef struct {
    uint32_t count;
    uint64_t first_time, last_time;

    uint32_t max_events, next_size_check, shape_count, wide_count;
    uint64_t tick, run_advance;
    uint32_t time_run_start, thread_run_start, tid, previous_tid, previous_stack;
    uint64_t literal;
    uint32_t target;
    uint8_t *end[MP_COLUMNS];

    uint64_t latest[MP_BINS];
    uint32_t spare_top[MP_BINS]; /* position of a free event, plus 1 */
    uint16_t spare_below[MP_MAX_EVENTS];
    uint64_t address[MP_MAX_EVENTS];
    uint8_t bin[MP_MAX_EVENTS];

    /* Neither table needs clearing: a hit counts only if what it points to agrees. */
    uint16_t position_in_slot[MP_ENCODER_SLOTS]; /* where an address was last seen */
    uint16_t shape_in_slot[MP_ENCODER_SLOTS];
    mp_shape shapes[MP_MAX_EVENTS];
    mp_wide_shape wide_shapes[MP_MAX_EVENTS];
    uint8_t columns[MP_COLUMNS][MP_EVENTS_PAYLOAD_MAX];
} mp_event_encoder;

/* max_events is from 1 to MP_MAX_EVENTS. */
void mp_event_encoder_begin(mp_event_encoder *encoder, uint64_t tick, uint32_t max_events);

/* Times do not decrease, and differ by whole ticks. The encoder must not be full. */
void mp_event_encoder_add(mp_event_encoder *encoder, const mp_event *event);

/* The same for several events of one time, but faster. They fit in the room. */
void mp_event_encoder_add_blocks(mp_event_encoder *encoder, uint64_t time,
                                 const mp_block_event *events, size_t count);

enum { MP_ENCODER_RUN = 128 };

/* How many events are sure to fit, up to MP_ENCODER_RUN. 0 only if the encoder is full. */
static inline uint32_t mp_event_encoder_room(const mp_event_encoder *encoder)
{
    uint32_t left = encoder->max_events > encoder->count ? encoder->max_events - encoder->count : 0;
    return left < MP_ENCODER_RUN ? left : MP_ENCODER_RUN;
}

static inline bool mp_event_encoder_full(const mp_event_encoder *encoder)
{
    return encoder->count >= encoder->max_events;
}

/* Writes the payload of at least one event, and returns its size. */
size_t mp_event_encoder_finish(mp_event_encoder *encoder, uint8_t out[MP_EVENTS_PAYLOAD_MAX]);

#endif
