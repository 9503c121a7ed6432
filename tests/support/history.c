#include "tests/support/history.h"

#include "tests/support/sample.h"

enum { STEPS = 500, ADDRESSES = 12, PAGES = 14, PAGE = 4096 };

typedef struct {
    mp_stream_header header;
    mp_ending ending;
    blob events;
    bool ended;
} life;

typedef struct {
    uint64_t seed, now;
    bool deep; /* mostly the newest process acts, and it forks often */
    life lives[HISTORY_STREAMS];
    size_t count;
} family;

static uint64_t below(family *all, uint64_t limit)
{
    return sample_random(&all->seed) % limit;
}

static void add(family *all, life *to, mp_event event)
{
    event.time = all->now;
    event.tid = 1 + (uint32_t)below(all, 2);
    blob_append(&to->events, &event, sizeof event);
}

static void begin(family *all, mp_link link, const life *linked, uint64_t token)
{
    size_t index = all->count++;
    uint64_t delay = all->deep || below(all, 3) ? 0 : below(all, 12) * HISTORY_TICK;
    all->lives[index].header = (mp_stream_header){.id = 100 + index,
                                                  .pid = 100 + (uint32_t)index,
                                                  .origin = SAMPLE_ORIGIN,
                                                  .start = all->now + delay + index,
                                                  .tick = HISTORY_TICK,
                                                  .link = link,
                                                  .linked_stream = linked ? linked->header.id : 0,
                                                  .fork_token = token};
}

static void end(family *all, life *process, mp_end_reason reason)
{
    process->ending = (mp_ending){reason, 0, all->now};
    process->ended = true;
}

static void change_family(family *all, life *process)
{
    uint64_t choice = below(all, 12), token = 1 + below(all, UINT32_MAX);
    if (all->deep && process == &all->lives[all->count - 1])
        choice = 5 + choice % 7;
    if (choice < 2 && all->count > 3) {
        end(all, process, choice ? MP_END_EXIT : MP_END_SIGNAL);
    } else if (all->count + 2 > HISTORY_STREAMS ||
               (all->deep && process != &all->lives[all->count - 1])) {
        return;
    } else if (choice == 2 || choice == 3) {
        end(all, process, choice == 2 ? MP_END_EXEC : MP_END_ROTATION);
        begin(all, choice == 2 ? MP_LINK_EXEC : MP_LINK_ROTATION, process, 0);
    } else {
        add(all, process, (mp_event){.type = MP_EVENT_FORK, .value = token});
        for (int children = choice == 4 ? 0 : choice == 5 ? 2 : 1; children--;)
            begin(all, MP_LINK_FORK, process, token);
    }
}

static void act(family *all, life *process)
{
    uint64_t choice = below(all, 100);
    bool pool = !below(all, 5);
    /* The addresses lie on both sides of a megabyte, where the replay divides its blocks. */
    mp_event event = {.address = (1 << 20) - 64 + 16 * below(all, ADDRESSES),
                      .stack = 1 + (uint32_t)below(all, HISTORY_STACKS)};
    if (choice < (all->deep && process == &all->lives[all->count - 1] ? 20 : 7)) {
        change_family(all, process);
        return;
    }
    if (choice < 45) {
        event.type = MP_EVENT_ALLOC;
        event.kind = pool ? MP_CALL_POOL_ALLOC : MP_CALL_MALLOC;
        event.size = below(all, 50) ? below(all, 1000) : UINT64_C(5) << 30;
        event.weight = below(all, 10) ? 0 : event.size + below(all, 5000);
    } else if (choice < 80) {
        event = (mp_event){.type = MP_EVENT_FREE,
                           .kind = pool ? MP_CALL_POOL_FREE : MP_CALL_FREE,
                           .address = event.address};
    } else {
        bool map = choice < 91;
        event.type = map ? MP_EVENT_MAP : MP_EVENT_UNMAP;
        event.kind = map ? MP_CALL_MMAP : MP_CALL_MUNMAP;
        event.address = PAGE * (1 + below(all, PAGES));
        event.size = PAGE * (1 + below(all, 5)) - (below(all, 3) ? 0 : below(all, PAGE));
        event.value = map && pool ? MP_MAP_FILE : 0;
        event.stack = map ? event.stack : 0;
    }
    add(all, process, event);
}

static void write_life(mp_writer *writer, life *process)
{
    MUST(mp_writer_begin_stream(writer, &process->header));
    MUST(mp_writer_string(writer, 1, "step"));
    for (uint32_t id = 1; id <= HISTORY_STACKS; id++) {
        MUST(mp_writer_frame(writer, id, &(mp_frame){MP_FRAME_NAMED, 0, 0, 1, 1, id}));
        MUST(mp_writer_stack(writer, id, 0, id));
    }
    MUST(mp_writer_events(writer, (const mp_event *)process->events.data,
                          process->events.size / sizeof(mp_event)));
    MUST(mp_writer_end_stream(writer, &process->ending));
    blob_free(&process->events);
}

blob history_capture(uint64_t seed, uint64_t *ticks)
{
    family all = {.seed = seed, .now = SAMPLE_ORIGIN, .deep = seed % 5 == 0};
    begin(&all, MP_LINK_NONE, NULL, 0);
    for (int step = 0; step < STEPS; step++) {
        all.now += below(&all, 4) ? 0 : HISTORY_TICK;
        life *process =
            &all.lives[all.deep && below(&all, 2) ? all.count - 1 : below(&all, all.count)];
        if (!process->ended && process->header.start < all.now + HISTORY_TICK)
            act(&all, process);
    }
    blob file = {0};
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    MUST(mp_writer_new(&(mp_writer_options){.record_events = 40}, &sink, &writer));
    uint64_t last = all.now + 12 * HISTORY_TICK;
    for (size_t i = 0; i < all.count; i++) {
        all.now = last + below(&all, 4) * HISTORY_TICK;
        if (!all.lives[i].ended)
            end(&all, &all.lives[i], MP_END_EXIT);
        write_life(writer, &all.lives[i]);
    }
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);
    *ticks = (last - SAMPLE_ORIGIN) / HISTORY_TICK + 4;
    return file;
}
