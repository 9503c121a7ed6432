/* Lets a program steer its own capture.
 *
 * Nothing needs to be linked. Without the preload library each call does nothing, at the cost of
 * one test. Any thread may call them, and none changes errno. */
#ifndef MP_CAPTURE_H
#define MP_CAPTURE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Opens a window, unless one is open. Returns 1 if the process is now being recorded, else 0. */
int mp_capture_start(void);

/* Closes the window. Its file is complete when this returns. */
void mp_capture_stop(void);

/* Names this moment, for --from, --to and --at. */
void mp_capture_mark(const char *name);

/* For an allocator that hands out parts of its own memory. Note an allocation after making it,
 * and a free before it. */
void mp_capture_note_alloc(const void *block, size_t size);
void mp_capture_note_free(const void *block);

#ifndef MP_CAPTURE_IMPLEMENTATION
#pragma weak mp_capture_start
#pragma weak mp_capture_stop
#pragma weak mp_capture_mark
#pragma weak mp_capture_note_alloc
#pragma weak mp_capture_note_free

/* The address is read from data, since in code that is not position-independent the linker would
 * settle a plain weak reference as absent for good. */
#define MP_CAPTURE_ADDRESS(name) \
    static __typeof__(&(name)) volatile name##_address __attribute__((unused)) = name
MP_CAPTURE_ADDRESS(mp_capture_start);
MP_CAPTURE_ADDRESS(mp_capture_stop);
MP_CAPTURE_ADDRESS(mp_capture_mark);
MP_CAPTURE_ADDRESS(mp_capture_note_alloc);
MP_CAPTURE_ADDRESS(mp_capture_note_free);
#undef MP_CAPTURE_ADDRESS

#define mp_capture_start() (mp_capture_start_address ? mp_capture_start_address() : 0)
#define mp_capture_stop() (mp_capture_stop_address ? mp_capture_stop_address() : (void)0)
#define mp_capture_mark(name) (mp_capture_mark_address ? mp_capture_mark_address(name) : (void)0)
#define mp_capture_note_alloc(block, size) \
    (mp_capture_note_alloc_address ? mp_capture_note_alloc_address(block, size) : (void)0)
#define mp_capture_note_free(block) \
    (mp_capture_note_free_address ? mp_capture_note_free_address(block) : (void)0)
#endif

#ifdef __cplusplus
}
#endif
#endif
