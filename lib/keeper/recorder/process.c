#include "lib/keeper/recorder/process.h"

#include "lib/base/os.h"
#include "lib/keeper/recorder/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { PIPE_SIZE = 256 << 10 };

/* The recorder's descriptors. */
enum { INPUT_FD = STDERR_FILENO + 1, ANSWER_FD, FILE_FD, UNUSED_FD };

int mp_recorder_prepare(mp_recorder_process *recorder)
{
    /* With packets, each record that is read makes room for one. So the pipe holds few events,
     * however well they compress. */
    int ends[2];
    mp_brake *brake =
        mmap(NULL, sizeof *brake, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (brake == MAP_FAILED ||
        (pipe2(ends, O_CLOEXEC | O_DIRECT) != 0 && pipe2(ends, O_CLOEXEC) != 0))
        return -1;
    fcntl(ends[1], F_SETPIPE_SZ, PIPE_SIZE);
    *recorder = (mp_recorder_process){.input = ends[0], .answer = -1, .brake = brake};
    return ends[1];
}

/* The file ends with a little over half of the recorder's bound, and must then have room for its
 * names and parity. That lowers the bound only for much parity. */
static mp_recorder_bounds bounds_of(const mp_settings *settings)
{
    uint64_t room = mp_settings_room(settings), size = settings->keep_size;
    return (mp_recorder_bounds){room / 2 < size / 3 ? room / 2 * 3 : size, settings->keep_time,
                                settings->codec == MP_STORED_PLAIN  ? MP_CODEC_NONE
                                : settings->codec == MP_STORED_ZSTD ? MP_CODEC_ZSTD
                                                                    : MP_CODEC_ZLIB};
}

/* Whatever ends the program or mprun should leave it the time to finish the file. */
static _Noreturn void become_recorder(const mp_recorder_process *recorder, int answer,
                                      mp_files *files, const mp_settings *settings)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "mprun-keep");
    (void)!chdir("/");
    int kept[] = {recorder->input, answer, files->fd}, nothing = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    for (int i = 0; i < UNUSED_FD - INPUT_FD; i++)
        kept[i] = fcntl(kept[i], F_DUPFD, UNUSED_FD);
    for (int i = 0; i < UNUSED_FD - INPUT_FD; i++)
        dup2(kept[i], INPUT_FD + i);
    closefrom(UNUSED_FD);
    files->fd = FILE_FD;
    mp_recorder_result result =
        mp_recorder_run(INPUT_FD, files, bounds_of(settings), recorder->brake);
    _exit(write(ANSWER_FD, &result, sizeof result) != sizeof result);
}

void mp_recorder_start(mp_recorder_process *recorder, const mp_run *run, const char *pinned,
                       const mp_settings *settings)
{
    if (recorder->input < 0)
        return;
    mp_files files;
    mp_files_clear(&files);
    mp_name_facts facts = {run->origin, (uint32_t)run->first_pid, mp_rank_plus_one(environ)};
    int answer[2] = {-1, -1};
    recorder->error =
        mp_files_create_capture(&files, pinned, &facts, mp_run_file_mode(run), &(unsigned){0});
    mp_files_identify(&files);
    pid_t pid = recorder->error || pipe2(answer, O_CLOEXEC) != 0 ? -1 : fork();
    if (pid == 0)
        become_recorder(recorder, answer[1], &files, settings);
    if (pid < 0 && !recorder->error) {
        recorder->error = errno;
        unlink(files.path);
    }
    memcpy(recorder->path, files.path, sizeof recorder->path);
    recorder->answer = answer[0];
    mp_os_close(answer[1]);
    mp_os_close(files.fd);
    mp_os_close(recorder->input);
    recorder->input = -1;
}

bool mp_recorder_finish(mp_recorder_process *recorder, mp_outcome *file)
{
    *file = (mp_outcome){.write_errno = recorder->error, .sealed = true};
    if (recorder->error || recorder->answer < 0)
        return false;
    mp_recorder_result result;
    char end;
    bool has_answered =
        TEMP_FAILURE_RETRY(read(recorder->answer, &result, sizeof result)) == sizeof result;
    /* Its lock on the file goes with its exit. */
    (void)!TEMP_FAILURE_RETRY(read(recorder->answer, &end, 1));
    mp_os_close(recorder->answer);
    recorder->answer = -1;
    if (!has_answered) {
        int fd = mp_os_open(recorder->path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, 0);
        result = (mp_recorder_result){mp_file_identity_of(fd), EOWNERDEAD};
        mp_os_close(fd);
    }
    file->identity = result.identity;
    file->write_errno = result.error;
    file->has_symbols = result.error;
    file->sealed = !result.error;
    return (file->path = strdup(recorder->path));
}
