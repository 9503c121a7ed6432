/* Starts and ends a capture in a process that is already running. It is what `mprun -p` calls in
 * its target. A program may call it too, after dlopen of libmpcapture.so. */
#ifndef MP_ATTACH_H
#define MP_ATTACH_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MP_ATTACH_API __attribute__((visibility("default")))

typedef enum { MP_DETACH, MP_ATTACH } mp_attach_request;

typedef enum {
    MP_ATTACH_DONE,
    MP_ATTACH_BUSY,     /* another capture of this process is under way */
    MP_ATTACH_LEFT_OUT, /* the settings are bad, or do not select this process */
    MP_ATTACH_NO_FILE   /* the capture could not be opened, so nothing has changed */
} mp_attach_result;

/* MP_ATTACH redirects the process's calls and opens a capture. MP_DETACH completes the file and
 * puts the calls back; the library stays loaded. Either does nothing if it is done already.
 *
 * `variables` are settings such as "MP_OUTPUT=x.bin", ending in NULL. They are copied, and the
 * environment is not read. Any thread may call this wherever it could call dlopen. */
MP_ATTACH_API mp_attach_result mp_capture_attach(mp_attach_request request, char *const *variables);

/* Returns 0 unless the process is being recorded, whoever began that. Otherwise it moves the events
 * so far into the capture, puts that file's name in `path` and returns 1. The name is empty if the
 * capture is streamed, or if `size` is too small. */
MP_ATTACH_API int mp_capture_flush(char *path, size_t size);

/* For a process that is being recorded: makes `name` absolute, and fills in %p and the like as
 * mprun's -o does. The result is empty if `size` is too small. */
MP_ATTACH_API void mp_capture_expand(const char *name, char *path, size_t size);

#ifdef __cplusplus
}
#endif

#endif
