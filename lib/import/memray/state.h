/* What the parts of the memray parser share.
 *
 * After its header, a file is records, each led by one byte. Most numbers are changes from the
 * previous one of their kind, so nothing after damage can be read. */
#ifndef MP_IMPORT_MEMRAY_STATE_H
#define MP_IMPORT_MEMRAY_STATE_H

#include "lib/import/job.h"

enum { MP_MEMRAY_RECENT_ADDRESSES = 15 };

typedef struct {
    uint32_t frame, stack;
    bool is_entry; /* the first frame that its call of the interpreter's loop runs */
} mp_memray_call;

typedef struct {
    uint32_t tid;
    MP_VECTOR(mp_memray_call) calls; /* Python's, outermost first */
} mp_memray_thread;

typedef struct {
    uint32_t function, file;
    int32_t first_line;
    size_t table_start, table_size; /* in `line_tables` */
} mp_memray_code;

typedef struct {
    uint64_t address;
    uint32_t parent;
} mp_memray_node;

typedef struct {
    mp_module module;
    size_t first_segment, segment_count;
    uint32_t id; /* 0 until its first use */
    bool identified;
} mp_memray_module;

typedef struct {
    uint32_t frame;
    bool in_interpreter, runs_python;
} mp_memray_site;

/* Native stacks. All but the nodes holds only until the next list of modules. */
typedef struct {
    MP_VECTOR(mp_memray_node) nodes; /* numbered from 1 */
    MP_VECTOR(mp_memray_module) modules;
    MP_VECTOR(mp_import_segment) segments;
    mp_arena paths;
    MP_VECTOR(mp_memray_site) sites, trace;
    mp_map site_places; /* by address */
    mp_map stacks;      /* by Python stack and node */
    bool told_of_order;
} mp_memray_native;

typedef struct {
    mp_import_job *job;
    mp_import_input *input;
    uint32_t version, python_minor;
    bool has_native_stacks, whole;
    uint64_t calls_promised, calls_read, duration;

    /* The function of `memray run` that starts a capture. If it is the frame at which this one
     * began, the process is the one that was launched, and no forked worker. */
    struct {
        uint32_t function, frame;
        uint64_t start_depth;
        bool began_capture;
    } launcher;

    struct {
        uint64_t address, code_address, node, frame, line;
    } last;
    uint64_t recent[MP_MEMRAY_RECENT_ADDRESSES];

    MP_VECTOR(mp_memray_thread) threads;
    mp_map thread_places;
    mp_memray_thread *thread; /* the current one */

    /* In version 11, from a frame's number to twice its id, plus 1 for an entry. Later, from a code
     * object's place and an instruction to the frame's id. */
    mp_map frames;
    MP_VECTOR(mp_memray_code) codes;
    mp_map code_places;
    mp_buffer line_tables;

    mp_memray_native native;
} mp_memray;

/* numbers.c */
uint64_t mp_memray_number(mp_memray *in);
uint64_t mp_memray_change(mp_memray *in, uint64_t *last);

/* records.c: what all versions have in common. Those that read take a record's body. */
uint32_t mp_memray_string(mp_memray *in); /* gives its id */
uint32_t mp_memray_frame(mp_memray *in, mp_frame frame);
void mp_memray_switch_thread(mp_memray *in, uint64_t id);
void mp_memray_push(mp_memray *in, uint32_t frame, bool is_entry);
void mp_memray_pop(mp_memray *in, unsigned count);
void mp_memray_add_call(mp_memray *in, mp_call call, uint64_t address, uint64_t size,
                        uint64_t node);
void mp_memray_read_sample(mp_memray *in);
void mp_memray_read_other(mp_memray *in, unsigned type);

static inline bool mp_memray_is_free(mp_call call)
{
    return call == MP_CALL_FREE || call == MP_CALL_PY_FREE;
}

/* version_11.c and version_12.c: each reads one record. Version 13 has those of version 12. */
void mp_memray_read_version_11(mp_memray *in);
void mp_memray_read_version_12(mp_memray *in);

/* native.c */
void mp_memray_read_node(mp_memray *in);
void mp_memray_read_module(mp_memray *in);
void mp_memray_forget_modules(mp_memray *in);

/* The current thread's stack, with the native frames of a node unless that is 0. */
uint32_t mp_memray_stack(mp_memray *in, uint64_t node);

#endif
