/* memray keeps native stacks apart from Python's, as a tree of return addresses. This finds their
 * modules, and makes one stack of the two. */
#include "lib/import/memray/state.h"

#include <string.h>

enum { SEGMENT = 8 };

void mp_memray_read_node(mp_memray *in)
{
    mp_memray_native *native = &in->native;
    mp_memray_node node = {.address = mp_memray_change(in, &in->last.code_address)};
    uint64_t parent = mp_memray_change(in, &in->last.node);
    node.parent = (uint32_t)parent;
    if (parent > native->nodes.count)
        mp_job_damaged(in->job, "a reference to nothing");
    if (native->nodes.count == UINT32_MAX)
        mp_job_fail(in->job, MP_LIMIT, NULL, "it has over four billion native stacks");
    if (mp_job_sound(in->job))
        mp_job_allocated(in->job, MP_PUSH(in->job->allocator, native->nodes, node));
}

void mp_memray_read_module(mp_memray *in)
{
    mp_import_job *job = in->job;
    mp_memray_native *native = &in->native;
    mp_input_until(in->input, 0, job->text);
    mp_memray_module listed = {.first_segment = native->segments.count};
    listed.module.path =
        mp_arena_text(job->allocator, &native->paths, job->text, strlen(job->text));
    mp_job_allocated(job, listed.module.path);
    uint64_t count = mp_memray_number(in);
    listed.module.bias = mp_input_fixed(in->input, 8);
    for (; listed.segment_count < count && mp_job_sound(job); listed.segment_count++) {
        if (mp_input_byte(in->input) != SEGMENT)
            mp_job_damaged(job, "a malformed module");
        mp_import_segment segment = {.start = mp_input_fixed(in->input, 8)};
        segment.size = mp_memray_number(in);
        mp_job_allocated(job, MP_PUSH(job->allocator, native->segments, segment));
    }
    if (mp_job_sound(job))
        mp_job_allocated(job, MP_PUSH(job->allocator, native->modules, listed));
}

void mp_memray_forget_modules(mp_memray *in)
{
    const mp_allocator *allocator = in->job->allocator;
    mp_memray_native *native = &in->native;
    MP_CLEAR(allocator, native->modules);
    MP_CLEAR(allocator, native->segments);
    mp_arena_clear(allocator, &native->paths);
    MP_CLEAR(allocator, native->sites);
    MP_CLEAR(allocator, native->trace);
    mp_map_clear(allocator, &native->site_places);
    mp_map_clear(allocator, &native->stacks);
}

static mp_memray_module *module_at(mp_memray_native *native, uint64_t address)
{
    for (size_t i = 0; i < native->modules.count; i++) {
        mp_memray_module *listed = &native->modules.items[i];
        for (size_t j = 0; j < listed->segment_count; j++) {
            const mp_import_segment *segment = &native->segments.items[listed->first_segment + j];
            if (address - listed->module.bias - segment->start < segment->size)
                return listed;
        }
    }
    return NULL;
}

static void define_module(mp_memray *in, mp_memray_module *listed)
{
    const mp_import_options *options = in->job->options;
    listed->identified =
        options->identify &&
        options->identify(options->context, &listed->module,
                          in->native.segments.items + listed->first_segment, listed->segment_count);
    listed->id = mp_job_module(in->job, &listed->module);
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Whether the address is in the interpreter's loop, or one of its parts in a tail-calling build. */
static bool runs_python(mp_import_job *job, const mp_module *module, uint64_t address)
{
    const mp_import_options *options = job->options;
    const char *name = NULL;
    if (options->name_function)
        mp_job_allocated(job,
                         options->name_function(options->context, module, address, &name) == MP_OK);
    return name &&
           (starts_with(name, "_PyEval_EvalFrameDefault") || starts_with(name, "_TAIL_CALL_"));
}

static mp_memray_site describe(mp_memray *in, uint64_t return_address)
{
    mp_frame frame = {.kind = MP_FRAME_NATIVE, .address = return_address - 1};
    mp_memray_site site = {0};
    mp_memray_module *listed = module_at(&in->native, frame.address);
    if (listed) {
        if (!listed->id)
            define_module(in, listed);
        const char *name = basename(listed->module.path);
        frame.module = listed->id;
        frame.address -= listed->module.bias;
        site.runs_python =
            listed->identified && runs_python(in->job, &listed->module, frame.address);
        site.in_interpreter =
            site.runs_python || starts_with(name, "python") || starts_with(name, "libpython");
    }
    frame.kind = site.in_interpreter ? MP_FRAME_INTERPRETER : MP_FRAME_NATIVE;
    site.frame = mp_job_frame(in->job, frame);
    return site;
}

static mp_memray_site site_at(mp_memray *in, uint64_t address)
{
    const mp_allocator *allocator = in->job->allocator;
    mp_memray_native *native = &in->native;
    size_t place = mp_map_find(&native->site_places, address);
    if (place != MP_NOWHERE)
        return native->sites.items[place];
    mp_memray_site site = describe(in, address);
    place = native->sites.count;
    mp_job_allocated(in->job, MP_PUSH(allocator, native->sites, site) &&
                                  mp_map_add(allocator, &native->site_places, address, place));
    return site;
}

/* Lists a node's frames in `trace`, innermost first. Returns how many of them run Python. */
static size_t list_trace(mp_memray *in, uint32_t node)
{
    mp_memray_native *native = &in->native;
    size_t loops = 0;
    native->trace.count = 0;
    for (; node && mp_job_sound(in->job); node = native->nodes.items[node - 1].parent) {
        mp_memray_site site = site_at(in, native->nodes.items[node - 1].address);
        loops += site.runs_python;
        mp_job_allocated(in->job, MP_PUSH(in->job->allocator, native->trace, site));
    }
    return loops;
}

/* Each call of the loop runs an entry frame and the frames up to the next one. They pair off from
 * the outside, since the innermost loop may allocate before its frame is recorded. */
static uint32_t interleave(mp_memray *in)
{
    const mp_memray_call *calls = in->thread->calls.items;
    size_t next = 0, count = in->thread->calls.count;
    uint32_t stack = 0;
    for (size_t i = in->native.trace.count; i-- > 0;) {
        const mp_memray_site *site = &in->native.trace.items[i];
        stack = mp_job_stack(in->job, stack, site->frame);
        for (size_t first = next;
             site->runs_python && next < count && (next == first || !calls[next].is_entry); next++)
            stack = mp_job_stack(in->job, stack, calls[next].frame);
    }
    return stack;
}

/* Without the loops to go by, only the frames inside the interpreter's innermost have a place. */
static uint32_t append_innermost(mp_memray *in, uint32_t stack)
{
    mp_memray_native *native = &in->native;
    size_t count = 0;
    while (count < native->trace.count && !native->trace.items[count].in_interpreter)
        count++;
    while (count-- > 0)
        stack = mp_job_stack(in->job, stack, native->trace.items[count].frame);
    if (!native->told_of_order)
        mp_job_note(in->job, "Some stacks keep only their innermost native frames, since the "
                             "interpreter's calls were not found among them. Import where the "
                             "capture was made, to keep all.");
    native->told_of_order = true;
    return stack;
}

uint32_t mp_memray_stack(mp_memray *in, uint64_t node)
{
    const mp_memray_thread *thread = in->thread;
    uint32_t python = thread->calls.count ? thread->calls.items[thread->calls.count - 1].stack : 0;
    if (node > in->native.nodes.count)
        mp_job_damaged(in->job, "a reference to nothing");
    if (!node || !mp_job_sound(in->job))
        return python;
    uint64_t key = (uint64_t)python << 32 | node;
    size_t stack = mp_map_find(&in->native.stacks, key);
    if (stack != MP_NOWHERE)
        return (uint32_t)stack;

    size_t entries = 0;
    for (size_t i = 0; i < thread->calls.count; i++)
        entries += !i || thread->calls.items[i].is_entry;
    stack =
        list_trace(in, (uint32_t)node) >= entries ? interleave(in) : append_innermost(in, python);
    mp_job_allocated(in->job, mp_map_add(in->job->allocator, &in->native.stacks, key, stack));
    return (uint32_t)stack;
}
