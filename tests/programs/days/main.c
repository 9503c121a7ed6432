/* Writes the capture of a made-up service that runs for five days: a slow leak, a cache, a daily
 * wave, thousands of small sites, and a spike of a few seconds on the second day. */
#include <mp/writer.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LEAK = 1, CACHE, WAVE, SPIKE, FIRST_SMALL };
enum { SLOTS = 3000, DAY = 86400, STEP = 4, SPIKE_TIME = 100000, PID = 5 };

static const uint64_t ORIGIN = 1700000000000000000, SECOND = 1000000000;

static mp_writer *writer;
static uint64_t now;

static uint64_t allocate(uint32_t site, uint64_t size)
{
    static uint64_t address = 0x10000000;
    address += (size + 31) / 16 * 16;
    mp_event event = {now, address, size, .tid = PID, .stack = site, .type = MP_EVENT_ALLOC};
    event.kind = MP_CALL_MALLOC;
    mp_writer_events(writer, &event, 1);
    return address;
}

static void release(uint64_t address)
{
    mp_event event = {now, address, .tid = PID, .type = MP_EVENT_FREE, .kind = MP_CALL_FREE};
    if (address)
        mp_writer_events(writer, &event, 1);
}

static void define_sites(void)
{
    static const char *const names[] = {"", "leak", "cache", "wave", "spike"};
    for (uint32_t id = 1; id < FIRST_SMALL + SLOTS; id++) {
        char name[32];
        snprintf(name, sizeof name, "small_%u", (unsigned)id);
        mp_writer_string(writer, id, id < FIRST_SMALL ? names[id] : name);
        mp_writer_frame(writer, id, &(mp_frame){.kind = MP_FRAME_NAMED, .function = id});
        mp_writer_stack(writer, id, 0, id);
    }
}

static uint32_t draw(uint32_t limit)
{
    static unsigned short state[3];
    return (uint32_t)nrand48(state) % limit;
}

static void take_step(long time)
{
    static uint64_t cache[SLOTS], small[SLOTS], wave[SLOTS], spike[SLOTS];
    static long height;
    if (time % 40 == 0)
        allocate(LEAK, 200 + draw(200));
    uint32_t at = draw(SLOTS);
    release(cache[at]);
    cache[at] = allocate(CACHE, 100 + draw(2000));
    release(small[at]);
    small[at] = allocate(FIRST_SMALL + at, 10 + draw(300));
    long wanted = labs(time % DAY - DAY / 2) * SLOTS / (DAY / 2);
    while (height < wanted)
        wave[height++] = allocate(WAVE, 1000);
    while (height > wanted)
        release(wave[--height]);
    for (size_t i = 0; time == SPIKE_TIME && i < SLOTS; i++)
        spike[i] = allocate(SPIKE, 8000);
    for (size_t i = 0; time == SPIKE_TIME + STEP && i < SLOTS; i++)
        release(spike[i]);
}

int main(void)
{
    int fd = STDOUT_FILENO;
    mp_sink sink = mp_fd_sink(&fd);
    if (mp_writer_new(&(mp_writer_options){.record_events = 4000}, &sink, &writer) != MP_OK)
        return 1;
    mp_writer_begin_stream(writer, &(mp_stream_header){.id = 7, ORIGIN, ORIGIN, .pid = PID});
    define_sites();
    for (long time = 0; time < 5L * DAY; time += STEP) {
        now = ORIGIN + (uint64_t)time * SECOND;
        take_step(time);
    }
    mp_writer_end_stream(writer, &(mp_ending){MP_END_SIGNAL, 9, now});
    mp_status status = mp_writer_finish(writer);
    mp_writer_free(writer);
    return status != MP_OK;
}
