/* growth_runs SEED LEAKS FILE: writes the capture of a simulated service, and prints what it is
 * made of. Everything follows from the seed, and the two runs of a seed differ only in the leak.
 *
 * Time passes in ticks of 1 ms. Each part of the service allocates through a stack of its own, and
 * half of them through one shared helper. The stacks of the leak pass through `leak`, unless it
 * shares one with healthy traffic; the last word printed is the function to be blamed. */
#include <mp/writer.h>

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MILLISECOND 1000000ULL
#define ORIGIN (1700000000000 * MILLISECOND)

typedef enum {
    REQUESTS,   /* blocks with short lives, a few of them much longer */
    BURSTS,     /* a pool that jumps to a random size */
    SAWTOOTH,   /* a cache that is emptied whenever it is full */
    FILLS,      /* a cache that fills at an even pace, and then evicts */
    SATURATES,  /* a cache of a fixed set of keys, which misses ever less */
    WANDERS,    /* a queue whose length is a random walk */
    WAVES,      /* sessions that follow a cycle of load */
    SESSIONS,   /* a few blocks with long lives, in each of many stacks */
    LAZY,       /* something that is loaded once, at any time */
    HIGH_WATER, /* a buffer as large as the largest request so far */
    IMPORTS,    /* many stacks that each allocate once, at the start */
    HEALTHY_KINDS,
    STEADY = HEALTHY_KINDS,
    RARE,       /* some twenty blocks in all */
    BATCHES,    /* many blocks at a time */
    LATE,       /* it begins near the middle */
    THIN,       /* a block or two in each of hundreds of stacks */
    ARRAY,      /* one block that is reallocated as it fills */
    BACKLOG,    /* a queue that is served, but more slowly than it fills */
    ONE_WORKER, /* steady, in one worker alone */
    IN_TRAFFIC, /* steady, in the very stack of a healthy part */
    KINDS
} part_kind;

static const char *const kind_names[] = {
    "requests", "bursts", "sawtooth",   "fills",   "saturates",  "wanders",   "waves",
    "sessions", "lazy",   "high_water", "imports", "steady",     "rare",      "batches",
    "late",     "thin",   "array",      "backlog", "one_worker", "in_traffic"};

typedef struct {
    uint64_t address;
    bool recorded;
} held_block;

enum { MOST_BLOCKS = 1 << 14, MOST_PARTS = 16, MOST_PATHS = 400 };

typedef struct {
    part_kind kind;
    unsigned owner; /* the part whose stack it uses */
    unsigned paths;
    bool through_helper;
    double size;  /* of a typical block */
    double scale; /* its typical number of blocks */
    double time;  /* its period, lifetime or moment, as a share of the traffic */
    uint64_t random;
    double level, phase;
    size_t count;
    held_block blocks[MOST_BLOCKS];
} service_part;

static service_part parts[MOST_PARTS];
static unsigned part_count, workers, traffic, idle, teardown, window_start;
static double sample_interval;
static mp_writer *writer;
static unsigned now, stream_start;
static uint64_t next_address = 0x10000;
static double live_bytes;

static void check(mp_status status)
{
    if (status != MP_OK) {
        fprintf(stderr, "growth_runs: %s\n", mp_status_name(status));
        exit(1);
    }
}

static double uniform(uint64_t *state, double low, double high)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    uint64_t bits = (*state ^ *state >> 32) * 0xd6e8feb86659fd93;
    return low + (high - low) * (double)((bits ^ bits >> 32) >> 11) * 0x1p-53;
}

static double log_uniform(uint64_t *state, double low, double high)
{
    return exp(uniform(state, log(low), log(high)));
}

static bool chance(uint64_t *state, double odds)
{
    return uniform(state, 0, 1) < odds;
}

static unsigned poisson(uint64_t *state, double mean)
{
    unsigned count = 0;
    for (double sum = 0; (sum -= log(1 - uniform(state, 0, 1))) < mean;)
        count++;
    return count;
}

static void emit(mp_event event)
{
    event.time = ORIGIN + now * MILLISECOND;
    event.tid = 1;
    if (now >= stream_start)
        check(mp_writer_events(writer, &event, 1));
}

static uint32_t stack_of(unsigned part, unsigned path)
{
    return 2 + (part * MOST_PATHS + path) * 3;
}

static double sizes[MOST_PARTS][MOST_BLOCKS];

static void allocate_sized(service_part *part, double size)
{
    if (part->count == MOST_BLOCKS)
        return;
    const service_part *owner = &parts[part->owner];
    double odds = sample_interval ? 1 - exp(-size / sample_interval) : 1;
    held_block block = {next_address += 16, chance(&part->random, odds)};
    uint32_t stack = stack_of(part->owner, (unsigned)uniform(&part->random, 0, owner->paths));
    if (block.recorded)
        emit((mp_event){.type = MP_EVENT_ALLOC,
                        .kind = MP_CALL_MALLOC,
                        .address = block.address,
                        .size = (uint64_t)size,
                        .weight = sample_interval ? (uint64_t)(size / odds) : 0,
                        .stack = stack + 1 + owner->through_helper});
    /* A sampler that starts late has picked none of the older blocks. */
    block.recorded &= !sample_interval || now >= stream_start;
    live_bytes += sizes[part - parts][part->count] = size;
    part->blocks[part->count++] = block;
}

static void allocate(service_part *part, unsigned count)
{
    while (count--)
        allocate_sized(part, part->size * uniform(&part->random, 0.5, 1.5));
}

static void release(service_part *part, size_t count)
{
    for (; count && part->count; count--) {
        size_t at = (size_t)uniform(&part->random, 0, (double)part->count), last = --part->count;
        if (part->blocks[at].recorded)
            emit((mp_event){
                .type = MP_EVENT_FREE, .kind = MP_CALL_FREE, .address = part->blocks[at].address});
        live_bytes -= sizes[part - parts][at];
        sizes[part - parts][at] = sizes[part - parts][last];
        part->blocks[at] = part->blocks[last];
    }
}

static void resize(service_part *part, double blocks)
{
    size_t count = (size_t)fmax(blocks, 0);
    if (count > part->count)
        allocate(part, (unsigned)(count - part->count));
    release(part, part->count - (count < part->count ? count : part->count));
}

static void keep_room(service_part *part, double needed)
{
    if (needed <= part->level)
        return;
    while (part->level < needed)
        part->level = fmax(part->level * (part->phase < 0.5 ? 2 : 1.5), part->size);
    release(part, 1);
    allocate_sized(part, part->level);
}

/* Blocks arrive at random, and each leaves with the same chance in every tick. */
static void turn_over(service_part *part, double level, double lifetime)
{
    release(part, poisson(&part->random, (double)part->count / lifetime));
    allocate(part, poisson(&part->random, level / lifetime));
}

static void serve(service_part *part, unsigned tick, unsigned worker)
{
    uint64_t *random = &part->random;
    double done = (double)tick / traffic, ticks = part->time * traffic, scale = part->scale;
    switch (part->kind) {
    case REQUESTS:
        turn_over(part, chance(random, 0.01) ? 10 * scale : scale, fmax(ticks, 2));
        break;
    case BURSTS:
        if (chance(random, 1 / ticks))
            resize(part, uniform(random, 0, 2 * scale));
        break;
    case SAWTOOTH:
        allocate(part, poisson(random, scale / ticks));
        release(part, (double)part->count > scale ? part->count : 0);
        break;
    case FILLS:
        allocate(part, poisson(random, scale / ticks));
        resize(part, fmin((double)part->count, scale));
        break;
    case SATURATES:
        allocate(part, poisson(random, fmax(scale - (double)part->count, 0) / ticks));
        break;
    case WANDERS:
        part->level = tick ? part->level + uniform(random, -1, 1) * scale / sqrt(traffic) : scale;
        resize(part, part->level = fmin(fabs(part->level), 2 * scale));
        break;
    case WAVES:
        turn_over(part, scale * (1 + 0.8 * sin(6.283 * (tick / ticks + part->phase))),
                  traffic / 50.0);
        break;
    case SESSIONS:
        turn_over(part, scale, ticks);
        break;
    case LAZY:
        resize(part, scale * fmin((done - part->time) * 50, 1));
        break;
    case HIGH_WATER:
        keep_room(part, part->size * (1 - 10 * log(1 - uniform(random, 0, 1))));
        break;
    case IMPORTS:
        resize(part, scale * fmin(done / part->time, 1));
        break;
    case BATCHES:
        if (fmod(tick + part->phase * ticks, ticks) < 1)
            allocate(part, poisson(random, scale * part->time));
        break;
    case LATE:
        allocate(part, done > part->time ? poisson(random, scale / traffic) : 0);
        break;
    case ARRAY:
        keep_room(part, done * scale * part->size);
        break;
    case BACKLOG:
        allocate(part, poisson(random, scale / ticks));
        release(part, poisson(random, scale / ticks - scale / traffic));
        break;
    default:
        allocate(part, part->kind != ONE_WORKER || !worker ? poisson(random, scale / traffic) : 0);
    }
}

static void add_part(uint64_t *random, part_kind kind)
{
    static const struct {
        double scale[2], time[2];
    } ranges[KINDS] = {[REQUESTS] = {{1, 8}, {0.001, 0.01}},
                       [BURSTS] = {{5, 60}, {0.004, 0.05}},
                       [SAWTOOTH] = {{30, 300}, {0.02, 0.45}},
                       [FILLS] = {{50, 500}, {0.05, 0.5}},
                       [SATURATES] = {{50, 2000}, {0.01, 0.12}},
                       [WANDERS] = {{20, 200}, {1, 1}},
                       [WAVES] = {{10, 60}, {0.1, 0.6}},
                       [SESSIONS] = {{20, 400}, {0.02, 0.15}},
                       [LAZY] = {{1, 500}, {0.1, 0.95}},
                       [HIGH_WATER] = {{1, 1}, {1, 1}},
                       [IMPORTS] = {{200, 2000}, {0.02, 0.3}},
                       [STEADY] = {{50, 1000}, {1, 1}},
                       [RARE] = {{20, 40}, {1, 1}},
                       [BATCHES] = {{100, 1000}, {0.02, 0.12}},
                       [LATE] = {{100, 1000}, {0.3, 0.65}},
                       [THIN] = {{200, 800}, {1, 1}},
                       [ARRAY] = {{500, 5000}, {1, 1}},
                       [BACKLOG] = {{300, 1000}, {0.25, 0.7}},
                       [ONE_WORKER] = {{50, 1000}, {1, 1}},
                       [IN_TRAFFIC] = {{100, 1000}, {1, 1}}};
    service_part *part = &parts[part_count];
    part->kind = kind;
    part->owner = part_count++;
    part->through_helper = chance(random, 0.5);
    part->size = log_uniform(random, 32, 16384);
    part->scale = log_uniform(random, ranges[kind].scale[0], ranges[kind].scale[1]);
    part->time = log_uniform(random, ranges[kind].time[0], ranges[kind].time[1]);
    bool spread = kind == SESSIONS || kind == IMPORTS || kind == THIN ||
                  ((kind == SATURATES || kind == LAZY) && chance(random, 0.3));
    part->paths = spread ? (unsigned)uniform(random, kind == THIN ? 100 : 10, MOST_PATHS) : 1;
}

/* By the end, it has from 5% to all of what the healthy parts hold. In the stack of another part,
 * it has two to ten times what that holds. A sampled run gets at least 40 samples of it, or 300
 * if they come and go. */
static void add_leak(uint64_t *random, part_kind kind)
{
    double healthy = 0;
    for (unsigned i = 0; i < part_count; i++)
        healthy += parts[i].size * parts[i].scale;
    add_part(random, kind);
    service_part *leak = &parts[part_count - 1];
    double bytes = healthy * log_uniform(random, 0.05, 1);
    if (kind == IN_TRAFFIC) {
        do
            leak->owner = (unsigned)uniform(random, 0, part_count - 1);
        while (parts[leak->owner].kind > WAVES);
        bytes = parts[leak->owner].size * parts[leak->owner].scale * log_uniform(random, 2, 10);
    }
    double samples = kind == BACKLOG ? 300 : 40 / (kind == LATE ? 1 - leak->time : 1);
    leak->size = fmax(fmax(bytes, samples * sample_interval) / leak->scale, 16);
}

static uint32_t define_frame(const char *name, unsigned line)
{
    static uint32_t id;
    check(mp_writer_string(writer, ++id + 1, name));
    check(mp_writer_frame(
        writer, id,
        &(mp_frame){.kind = MP_FRAME_NAMED, .function = id + 1, .file = 1, .line = line}));
    return id;
}

static const char *function_of(const service_part *part)
{
    return part->kind >= HEALTHY_KINDS ? "leak" : kind_names[part->kind];
}

static void define_stacks(void)
{
    check(mp_writer_string(writer, 1, "service.c"));
    check(mp_writer_stack(writer, 1, 0, define_frame("main", 1)));
    uint32_t helper = define_frame("take_buffer", 2);
    for (unsigned i = 0; i < part_count; i++) {
        bool one_line = i % 2;
        for (unsigned path = 0; path < parts[i].paths; path++) {
            uint32_t stack = stack_of(i, path), line = 1000 * (i + 1);
            check(mp_writer_stack(writer, stack, 1, define_frame("route", line + path)));
            check(mp_writer_stack(
                writer, stack + 1, stack,
                define_frame(function_of(&parts[i]), line + (one_line ? 0 : path))));
            check(mp_writer_stack(writer, stack + 2, stack + 1, helper));
        }
    }
}

/* RSS follows the most that was live, and creeps a little. A window has only what it shows. */
static void run_worker(uint64_t seed, unsigned worker)
{
    uint64_t random = seed * 1000 + worker;
    live_bytes = 0;
    for (unsigned i = 0; i < part_count; i++) {
        parts[i].random = random * MOST_PARTS + i;
        parts[i].phase = uniform(&parts[i].random, 0, 1);
        parts[i].count = 0;
        parts[i].level = 0;
    }
    unsigned stop = traffic + idle + (unsigned)uniform(&random, 0, 0.03 * traffic);
    check(mp_writer_begin_stream(
        writer, &(mp_stream_header){.id = worker + 1,
                                    .pid = worker + 100,
                                    .origin = ORIGIN,
                                    .start = ORIGIN + window_start * MILLISECOND,
                                    .flags = window_start ? MP_STREAM_LATE_START : 0,
                                    .sample_interval = (uint64_t)sample_interval}));
    stream_start = window_start;
    define_stacks();
    double rss = 0;
    for (now = 0; now < stop + teardown; now++) {
        for (unsigned i = 0; i < part_count; i++) {
            if (now < traffic)
                serve(&parts[i], now, worker);
            else if (now >= stop)
                release(&parts[i], parts[i].count / (stop + teardown - now));
        }
        rss = fmax(rss, 1.1 * live_bytes) + (chance(&random, 0.01) ? 4096 : 0);
        if (now % 5 == 0)
            emit((mp_event){.type = MP_EVENT_GAUGE,
                            .kind = MP_GAUGE_RSS,
                            .size = (1 << 20) + ((uint64_t)rss & ~(uint64_t)4095)});
    }
    check(mp_writer_end_stream(writer, &(mp_ending){MP_END_EXIT, 0, ORIGIN + now * MILLISECOND}));
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    uint64_t seed = strtoull(argv[1], NULL, 10), random = seed;
    part_kind leak = (part_kind)(STEADY + seed % (KINDS - STEADY));
    traffic = (unsigned)log_uniform(&random, 400, 1500);
    idle = chance(&random, 0.25) ? (unsigned)(traffic * uniform(&random, 0.1, 1.5)) : 0;
    teardown = chance(&random, 0.6) ? (unsigned)(traffic * log_uniform(&random, 0.005, 0.3)) : 0;
    workers =
        chance(&random, 0.25) || leak == ONE_WORKER ? (unsigned)log_uniform(&random, 2, 13) : 1;
    sample_interval = chance(&random, 0.3) ? 16384 : 0;
    window_start = chance(&random, 0.15) ? (unsigned)(traffic * uniform(&random, 0.1, 0.3)) : 0;
    add_part(&random, REQUESTS);
    for (unsigned more = (unsigned)uniform(&random, 3, 10); more; more--)
        add_part(&random, (part_kind)uniform(&random, 0, HEALTHY_KINDS));
    bool leaks = strcmp(argv[2], "1") == 0;
    if (leaks)
        add_leak(&random, leak);

    int file = open(argv[3], O_WRONLY | O_CREAT | O_TRUNC, 0666);
    mp_sink sink = mp_fd_sink(&file);
    check(mp_writer_new(NULL, &sink, &writer));
    for (unsigned worker = 0; worker < workers; worker++)
        run_worker(seed, worker);
    check(mp_writer_finish(writer));
    mp_writer_free(writer);

    printf("traffic=%u idle=%u teardown=%u workers=%u sample=%.0f window=%u", traffic, idle,
           teardown, workers, sample_interval, window_start);
    for (unsigned i = 0; i < part_count; i++)
        printf(" %s(%.0f*%.0f,%.2f)", kind_names[parts[i].kind], parts[i].scale, parts[i].size,
               parts[i].time);
    printf(" %s\n", function_of(&parts[parts[part_count - 1].owner]));
    return 0;
}
