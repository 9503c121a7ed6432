#include "tests/support/rig.h"

#include "lib/base/clock.h"
#include "lib/tail/entry.h"
#include "lib/tail/recover.h"
#include "libfmt/evidence.h"
#include "libfmt/payloads.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Byte by byte, so that a kill can tear it anywhere. */
static int write_bytes(void *context, const uint8_t *data, size_t size, uint64_t offset)
{
    rig_memory *memory = context;
    for (size_t at = (size_t)offset; at < offset + size; at++) {
        if (at >= (memory->room ? memory->room : RIG_FILE_SIZE))
            return ENOSPC;
        memory->bytes[at] = *data++;
        size_t before = at;
        atomic_compare_exchange_strong(&memory->size, &before, at + 1);
    }
    return 0;
}

static void truncate_bytes(void *context, uint64_t size)
{
    ((rig_memory *)context)->size = (size_t)size;
}

static rig *map_rig(int fd, int sharing)
{
    static mp_drain_scratch scratch;
    rig *r = calloc(1, sizeof *r);
    REQUIRE(r && fd >= 0);
    r->fd = fd;
    r->memory = mmap(NULL, sizeof *r->memory, PROT_READ | PROT_WRITE, sharing, fd, 0);
    REQUIRE(r->memory != MAP_FAILED);
    for (mp_party party = 0; party < MP_PARTIES; party++) {
        mp_drain *drain = &r->drains[party];
        drain->tail = &r->memory->tail;
        drain->party = party;
        drain->output = (mp_drain_output){write_bytes, truncate_bytes, r->memory, 0};
        drain->scratch = &scratch;
    }
    return r;
}

void rig_start_tail(mp_drain *host, uint64_t max_size)
{
    mp_tail *tail = host->tail;
    uint64_t now = mp_monotonic_now();
    mp_stream_header header = {
        .pid = 1, .start = SAMPLE_ORIGIN, .origin = SAMPLE_ORIGIN, .tick = RIG_TICK};
    tail->constants = (mp_tail_constants){
        .file_id = 1,
        .stream_id = 1,
        .origin = SAMPLE_ORIGIN,
        .monotonic_origin = now,
        .tick = RIG_TICK,
        .max_size = max_size,
        .base = {now, now},
        .clock = MP_CLOCK_LOGICAL,
        .codec = MP_STORED_LZ4,
        .header_size = (uint32_t)(mp_put_stream_header(tail->header, &header) - tail->header)};
    mp_drain_start(host, NULL, now);
}

rig *rig_new(uint64_t max_size)
{
    int fd = memfd_create("rig", MFD_CLOEXEC);
    REQUIRE(ftruncate(fd, sizeof(rig_memory)) == 0);
    rig *r = map_rig(fd, MAP_SHARED);
    rig_start_tail(&r->drains[MP_PARTY_HOST], max_size);
    REQUIRE(mp_drain_attach(&r->drains[MP_PARTY_OUTSIDE]));
    return r;
}

rig *rig_snapshot(const rig *original)
{
    rig *r = map_rig(dup(original->fd), MAP_PRIVATE);
    for (mp_party party = 0; party < MP_PARTIES; party++)
        REQUIRE(mp_drain_attach(&r->drains[party]));
    return r;
}

void rig_free(rig *r)
{
    munmap(r->memory, sizeof *r->memory);
    close(r->fd);
    free(r);
}

void rig_publish(rig *r, unsigned block, mp_entry entry)
{
    rig_publish_in(&r->memory->tail, block, entry);
}

void rig_publish_in(mp_tail *tail, unsigned block, mp_entry entry)
{
    block += MP_OUTSIDE_BLOCKS;
    if (tail->blocks_used <= block)
        tail->blocks_used = block + 1;
    uint64_t head = tail->blocks[block].head;
    entry.stamp = entry.stamp ? entry.stamp : mp_stamp(tail, true);
    mp_publish(&tail->blocks[block], &tail->blocks[block].entries[head % MP_BLOCK_ENTRIES], head,
               entry);
}

void rig_define_stacks(rig *r, uint32_t first, uint32_t end)
{
    for (uint32_t id = first; id < end; id++) {
        uint8_t body[MP_PAYLOAD_OVERHEAD];
        size_t size = (size_t)(mp_put_stack(body, id, id / 2, id * 2654435761u) - body);
        while (!mp_log_append(&r->memory->tail, MP_PARTY_HOST,
                              r->drains[MP_PARTY_HOST].state.logs[MP_PARTY_HOST].repeated,
                              MP_TABLE_STACK, id, body, size)) {
            mp_drain_goal goal = rig_goal(r, false);
            goal.free_logs = true;
            mp_drain_step(&r->drains[MP_PARTY_HOST], &goal);
        }
    }
}

size_t rig_count_stacks(blob *file, uint32_t end)
{
    mp_reader *reader = read_blobs(file, 1, READ_VERIFIED);
    MUST(mp_reader_load_definitions(reader, 0));
    REQUIRE(mp_reader_stream(reader, 0)->has_header);
    size_t count = 0;
    for (uint32_t id = 1, parent, frame; id < end; id++)
        count += mp_reader_stack(reader, 0, id, &parent, &frame) && parent == id / 2 &&
                 frame == id * 2654435761u;
    mp_reader_free(reader);
    return count;
}

mp_drain_goal rig_goal(rig *r, bool end)
{
    return (mp_drain_goal){.now = mp_instant_now(&r->memory->tail),
                           .end = end,
                           .seal = end,
                           .ending = {.reason = MP_END_EXIT}};
}

mp_drain_result rig_drain(rig *r, mp_party party, bool end)
{
    mp_drain_goal goal = rig_goal(r, end);
    return mp_drain_run(&r->drains[party], &goal);
}

blob rig_file(const rig *r)
{
    return blob_of(r->memory->bytes, r->memory->size);
}

blob rig_recover(blob *file, const rig *r)
{
    rig *copy = map_rig(dup(r->fd), MAP_PRIVATE);
    blob records = {0};
    blob repaired = {0};
    mp_sink sink = blob_sink(&records);
    if (mp_tail_recover_copy(&copy->memory->tail, &sink).status == MP_OK) {
        mp_reader *reader;
        mp_source source = blob_source(file);
        MUST(mp_reader_new(NULL, &reader));
        MUST(mp_reader_add_source(reader, &source, "capture"));
        if (mp_reader_add_records(reader, records.data, records.size, "tail") == MP_OK) {
            sink = blob_sink(&repaired);
            MUST(mp_reader_start(reader));
            MUST(mp_reader_verify(reader));
            MUST(mp_merge(reader, NULL, &sink));
        }
        mp_reader_free(reader);
    }
    blob_free(&records);
    rig_free(copy);
    return repaired;
}
