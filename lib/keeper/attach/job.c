#include "lib/keeper/attach/job.h"

#include "lib/base/os.h"
#include "lib/keeper/attach/moment.h"
#include "lib/session/programs.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#if MP_RAW_OFFSETS

enum { MOST_VARIABLES = 64, POLL_NS = 200000 };

/* The steps of the list. */
enum { OWN_THREAD, DETACH_THREAD, OPEN, CLOSE, COMPLAIN, PRINT, FIND, ENTER, FINISH, UNMAP, STEPS };

struct mp_job_page {
    mp_stub_calls list;
    uint64_t thread, variables[MOST_VARIABLES + 1];
    char complaint[512];
    char text[4 * PATH_MAX];
};

/* Debug information comes after what the loader maps. */
static size_t loaded_size(const uint8_t *file, size_t size)
{
    const Elf64_Ehdr *header = (const void *)file;
    if (size < sizeof *header || header->e_phoff > size ||
        header->e_phnum > (size - header->e_phoff) / sizeof(Elf64_Phdr))
        return size;
    const Elf64_Phdr *segments = (const void *)(file + header->e_phoff);
    size_t end = 0;
    for (size_t i = 0; i < header->e_phnum; i++)
        end = MP_HIGHER(end, segments[i].p_offset + segments[i].p_filesz);
    return MP_LOWER(end, size);
}

static bool map_library(mp_job *job)
{
    struct stat status;
    int fd = mp_os_open(job->library, O_RDONLY, 0);
    void *file = fd >= 0 && fstat(fd, &status) == 0
                     ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                     : MAP_FAILED;
    mp_os_close(fd);
    if (file == MAP_FAILED)
        return false;
    job->image = file;
    job->file_size = (size_t)status.st_size;
    job->image_size = loaded_size(file, job->file_size);
    return true;
}

/* A fork may have come in the middle of dlopen, and left the child half a library. */
static bool is_loaded_whole(const mp_layout *layout)
{
    uint8_t flag = 0;
    mp_remote_read(&layout->remote, mp_layout_export(layout, layout->hooks, "mp_capture_is_loaded"),
                   &flag, sizeof flag);
    return flag;
}

static uint64_t either_function(const mp_layout *layout, const char *name, const char *private_name)
{
    uint64_t address = mp_layout_c_function(layout, name);
    return address ? address : mp_layout_c_function(layout, private_name);
}

static bool variables_fit(const mp_job *job)
{
    size_t count = 0, size = 0;
    for (; job->variables[count]; count++)
        size += strlen(job->variables[count]) + 1;
    return count <= MOST_VARIABLES && size + strlen(job->library) < 3 * PATH_MAX;
}

const char *mp_job_plan(mp_job *job)
{
    const mp_layout *layout = job->layout;
    size_t stub_size;
    mp_stub_code(&stub_size);
    job->stub = mp_layout_spare_code(layout, stub_size + sizeof(long));
    job->entry = mp_layout_export(layout, layout->hooks, "mp_capture_attach");
    job->errno_location = mp_layout_c_function(layout, "__errno_location");
    job->start_thread = mp_layout_c_function(layout, "pthread_create");
    job->own_thread = mp_layout_c_function(layout, "pthread_self");
    job->detach_thread = mp_layout_c_function(layout, "pthread_detach");
    if (!job->entry) {
        /* Before glibc 2.34 a program may lack the library that has the public ones. */
        job->open = either_function(layout, "dlopen", "__libc_dlopen_mode");
        job->find = either_function(layout, "dlsym", "__libc_dlsym");
        job->complain = mp_layout_c_function(layout, "dlerror");
        job->print = mp_layout_c_function(layout, "snprintf");
    }
    if (!job->errno_location || (!job->entry && (!job->open || !job->find)))
        return "its C library has no dlopen; start it under mprun instead";
    if (!job->stub)
        return "its code has no spare bytes to run from; start it under mprun instead";
    if (job->entry && !is_loaded_whole(layout))
        return "it has loaded only part of the preload library; try again";
    if (!variables_fit(job))
        return "the settings are too long; choose a shorter output path";
    if (!job->entry && job->hands_library_over && !map_library(job))
        return "mprun cannot read " MP_LIBRARY_NAME "; reinstall it";
    return NULL;
}

static size_t page_offset(const mp_job *job)
{
    size_t page = (size_t)getpagesize();
    return (job->image_size + page - 1) / page * page;
}

/* Its copy of the file. */
typedef struct {
    uint64_t fd, address;
} remote_file;

static bool is_error(uint64_t result)
{
    return result > (uint64_t)-4096;
}

static int discard_file(mp_borrowed_thread *thread, const remote_file *file, int error)
{
    mp_stub_calls list = {2,
                          {{SYS_close, .arguments = {file->fd}},
                           {is_error(file->address) ? 0 : SYS_munmap,
                            .arguments = {file->address, sizeof(mp_job_page)}}}};
    mp_thread_call(thread, &list);
    return error;
}

static int create_file(const mp_job *job, mp_borrowed_thread *thread, remote_file *file)
{
    mp_stub_calls list = {.count = 3};
    mp_stub_call *create = &list.calls[0], *map = &list.calls[1];
    /* The name lies where a later call would. */
    char *name = (char *)&list.calls[list.count];
    stpcpy(name, job->image ? MP_LIBRARY_NAME : "mprun-attach");
    *create = (mp_stub_call){SYS_memfd_create,
                             {mp_thread_address_of(thread, &list, name), MFD_CLOEXEC},
                             .copy_to = mp_thread_address_of(thread, &list, &map->arguments[4])};
    *map = (mp_stub_call){SYS_mmap, .arguments = {0, sizeof(mp_job_page), PROT_READ | PROT_WRITE,
                                                  MAP_SHARED, 0, page_offset(job)}};
    int error = mp_thread_call(thread, &list);
    *file = (remote_file){create->result, map->result};
    if (error || is_error(file->fd))
        return error ? error : (int)-file->fd;
    return is_error(file->address) ? discard_file(thread, file, (int)-file->address) : 0;
}

static int share_file(mp_job *job, pid_t tid, const remote_file *file)
{
    char path[MP_PROC_PATH_MAX];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, (int)file->fd);
    int fd = mp_os_open(path, O_RDWR | O_NONBLOCK | O_NOCTTY, 0);
    struct stat status;
    void *page = MAP_FAILED;
    errno = fd < 0 ? errno : EBADF;
    /* Another thread may have put a file of its own under that number. */
    if (fd >= 0 && fstat(fd, &status) == 0 && !status.st_size && !status.st_nlink &&
        fcntl(fd, F_GET_SEALS) >= 0 &&
        ftruncate(fd, (off_t)(page_offset(job) + sizeof *job->page)) == 0 &&
        (!job->image || pwrite(fd, job->image, job->image_size, 0) == (ssize_t)job->image_size))
        page = mmap(NULL, sizeof *job->page, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                    (off_t)page_offset(job));
    int error = page == MAP_FAILED ? errno : 0;
    mp_os_close(fd);
    job->page = error ? NULL : page;
    return error;
}

typedef struct {
    mp_job_page *page;
    uint64_t address;
    size_t text_used;
} page_writer;

static uint64_t address_of(const page_writer *writer, const void *part)
{
    return writer->address + ((uintptr_t)part - (uintptr_t)writer->page);
}

static uint64_t put_text(page_writer *writer, const char *text)
{
    char *place = writer->page->text + writer->text_used;
    stpcpy(place, text);
    writer->text_used += strlen(text) + 1;
    return address_of(writer, place);
}

static void write_list(const mp_job *job, const remote_file *file, bool has_own_thread)
{
    page_writer writer = {job->page, file->address, 0}, *w = &writer;
    for (size_t i = 0; job->variables[i]; i++)
        job->page->variables[i] = put_text(w, job->variables[i]);
    /* The loader knows a library by its name, so this must be none that the program would use. */
    char handed[MP_PROC_PATH_MAX];
    snprintf(handed, sizeof handed, "/proc/thread-self/fd/./././%d", (int)file->fd);
    mp_stub_call *calls = job->page->list.calls;
    job->page->list.count = STEPS;
    calls[OWN_THREAD] = (mp_stub_call){has_own_thread ? job->own_thread : 0,
                                       .copy_to = address_of(w, calls[DETACH_THREAD].arguments)};
    calls[DETACH_THREAD].function = has_own_thread ? job->detach_thread : 0;
    calls[OPEN] = (mp_stub_call){job->open,
                                 {put_text(w, job->image ? handed : job->library), RTLD_NOW},
                                 .copy_to = address_of(w, calls[FIND].arguments)};
    calls[CLOSE] = (mp_stub_call){SYS_close, .arguments = {file->fd}};
    calls[COMPLAIN] =
        (mp_stub_call){job->complain, .copy_to = address_of(w, &calls[PRINT].arguments[3])};
    calls[PRINT] =
        (mp_stub_call){job->print, .arguments = {address_of(w, job->page->complaint),
                                                 sizeof job->page->complaint, put_text(w, "%s")}};
    calls[FIND] = (mp_stub_call){job->find,
                                 {0, put_text(w, "mp_capture_attach")},
                                 .copy_to = job->entry ? 0 : address_of(w, &calls[ENTER].function)};
    calls[ENTER] = (mp_stub_call){job->entry,
                                  .arguments = {job->request, address_of(w, job->page->variables)}};
    calls[FINISH].function = SYS_getpid;
    calls[UNMAP] = (mp_stub_call){SYS_munmap, .arguments = {file->address, sizeof *job->page}};
}

int mp_job_start(mp_job *job, mp_borrowed_thread *thread)
{
    thread->start = (mp_stub_start){.stub = job->stub, .errno_location = job->errno_location};
    bool has_own_thread = job->start_thread && job->detach_thread && !mp_thread_works_alone(thread);
    remote_file file = {0};
    int error = mp_thread_prepare(thread) ? create_file(job, thread, &file) : errno;
    if (error)
        return error;
    if ((error = share_file(job, thread->tid, &file)))
        return discard_file(thread, &file, error);
    write_list(job, &file, has_own_thread);
    mp_stub_calls list = {2, {{job->stub, .arguments = {file.address}}}};
    if (has_own_thread)
        list.calls[0] = (mp_stub_call){job->start_thread,
                                       .arguments = {file.address + offsetof(mp_job_page, thread),
                                                     0, job->stub, file.address}};
    error = mp_thread_call(thread, &list);
    int failure = has_own_thread ? (int)list.calls[0].result : 0;
    return error || !failure ? error : discard_file(thread, &file, failure);
}

bool mp_job_is_done(const mp_job *job)
{
    bool is_done = __atomic_load_n(&job->page->list.calls[FINISH].result, __ATOMIC_ACQUIRE);
    if (!is_done)
        nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
    return is_done;
}

void mp_job_cancel(mp_job *job)
{
    if (job->page && job->request == MP_ATTACH)
        job->page->list.calls[FIND].copy_to = job->page->list.calls[ENTER].function = 0;
}

const char *mp_job_result(const mp_job *job, mp_attach_result *result)
{
    const mp_stub_call *entry = &job->page->list.calls[ENTER];
    *result = (mp_attach_result)(uint32_t)entry->result;
    return entry->function ? NULL : job->page->complaint;
}

void mp_job_free(mp_job *job)
{
    if (job->page)
        munmap(job->page, sizeof *job->page);
    if (job->image)
        munmap(job->image, job->file_size);
}

#endif
