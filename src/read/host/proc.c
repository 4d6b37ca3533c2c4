/* SPDX-License-Identifier: Apache-2.0 */
#include "read/host/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "catalog/waits.h"

enum {
    FILE_SIZE_MAX = 2 * 1024 * 1024, /* an environment can be so large */
    FLAG_KERNEL_THREAD = 0x00200000,
    SLUID_LENGTH = 14,
};

/* As numbered in proc(5). */
enum stat_field {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_REAPED_USER_TIME = 16,
    STAT_REAPED_SYSTEM_TIME = 17,
    STAT_THREADS = 20,
    STAT_START = 22,
    STAT_CPU = 39,
};

struct span proc_read(int directory, const char *name)
{
    static char text[FILE_SIZE_MAX + 1];
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = fd < 0 ? -errno : file_fill(fd, text, FILE_SIZE_MAX);
    size_t length = got < 0 ? 0 : (size_t)got;
    auto_close(&fd);
    errno = got < 0 ? (int)-got : 0;
    text[length] = '\0';
    return (struct span){text, text + length};
}

struct reading number_after_label(struct span text, const char *label)
{
    struct reading number = {0};
    if (span_take_through(&text, label)) {
        span_skip_blanks(&text);
        number.known = span_take_number(&text, &number.value);
    }
    return number;
}

static uint64_t take_number(struct span *text)
{
    uint64_t number = 0;
    while (span_peek(*text, 0) == ' ' || span_peek(*text, 0) == '\t')
        text->at++;
    span_take_number(text, &number);
    return number;
}

/* On Debian, slurmd is a link to slurmd-wlm. If it was started without its full path,
 * it takes that name when `scontrol reconfigure` starts it again, as it does in Slurm 24.11. */
struct span proc_usual_name(struct span name)
{
    return span_equals(name, "slurmd-wlm") ? span_of("slurmd") : name;
}

bool proc_read_stat(int directory, struct proc_stat *out)
{
    /* A name may hold anything, even ") ". */
    struct span text = proc_read(directory, "stat");
    const char *open = span_find(text, "("), *close = memrchr(text.at, ')', span_len(text));
    if (!open || !close || close < open || text.end - close < 3)
        return false;

    uint64_t fields[STAT_CPU + 1] = {0}, tick_us = 1000000 / (uint64_t)sysconf(_SC_CLK_TCK);
    struct span rest = {close + 2, text.end};
    for (size_t i = STAT_STATE; i < ARRAY_LEN(fields) && !span_empty(rest); i++) {
        span_take_number(&rest, &fields[i]);
        span_take_field(&rest, ' ');
    }
    *out = (struct proc_stat){
        .state = close[2],
        .parent = (pid_t)fields[STAT_PARENT],
        .is_kernel = fields[STAT_FLAGS] & FLAG_KERNEL_THREAD,
        .own_us = (fields[STAT_USER_TIME] + fields[STAT_SYSTEM_TIME]) * tick_us,
        .reaped_us = (fields[STAT_REAPED_USER_TIME] + fields[STAT_REAPED_SYSTEM_TIME]) * tick_us,
        .threads = fields[STAT_THREADS],
        .start_ticks = fields[STAT_START],
        .cpu = (int)fields[STAT_CPU],
    };
    text_clean(out->name, sizeof out->name, proc_usual_name((struct span){open + 1, close}));
    return true;
}

int proc_read_io(int directory, uint64_t *out)
{
    struct span text = proc_read(directory, "io");
    if (span_empty(text))
        return -errno;
    /* The second two also count what goes through a mapping. */
    *out = number_after_label(text, "rchar:").value + number_after_label(text, "wchar:").value +
           number_after_label(text, "read_bytes:").value +
           number_after_label(text, "write_bytes:").value;
    return 0;
}

void proc_read_schedule(int directory, struct thread_sample *thread)
{
    struct span text = proc_read(directory, "schedstat");
    if (span_empty(text))
        return;
    thread->run_us = take_number(&text) / 1000;
    thread->queued_us = take_number(&text) / 1000;
    thread->slices = take_number(&text);
}

/* The wchan shows whether a kill would end the wait. A deeper frame may show its cause. */
static void read_stack(int directory, struct thread_sample *thread)
{
    for (struct span frames = proc_read(directory, "stack"); span_take_through(&frames, "] ");) {
        struct span line = span_take_field(&frames, '\n'), symbol = span_take_field(&line, '+');
        const struct wait_row *row = wait_find(symbol);
        if (!row || row->kind == WAIT_OTHER ||
            (thread->after.kind && !wait_is_on_filesystem(row->kind)))
            continue;
        thread->after.kind = row->kind;
        text_clean(thread->symbol, sizeof thread->symbol, symbol);
        if (row->kind == WAIT_IDLE || wait_is_on_filesystem(row->kind))
            return;
    }
}

void proc_read_wait(int directory, char state, struct thread_sample *thread)
{
    thread->after = (struct thread_wait){state};
    if (state != 'S' && state != 'D' && state != 'I')
        return;

    struct span text = proc_read(directory, "wchan"), symbol = span_take_field(&text, '\n');
    const struct wait_row *row = wait_find(symbol);
    if (!span_equals(symbol, "0"))
        text_clean(thread->symbol, sizeof thread->symbol, symbol);
    if (row)
        thread->after = (struct thread_wait){state, row->kind, row->killable};
    if (!row || row->kind == WAIT_DISK)
        read_stack(directory, thread);
}

void proc_read_status(int directory, struct process_sample *process)
{
    struct span text = proc_read(directory, "status");
    process->uid = span_take_through(&text, "\nUid:") ? (uid_t)take_number(&text) : (uid_t)-1;
    if (!span_take_through(&text, "\nCpus_allowed_list:")) {
        memset(&process->allowed, 0xff, sizeof process->allowed);
        return;
    }
    do {
        uint64_t first = take_number(&text),
                 last = span_take(&text, "-") ? take_number(&text) : first;
        for (uint64_t cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, &process->allowed);
    } while (span_take(&text, ","));
}

static bool is_job_id(struct span text)
{
    uint64_t number = 0;
    return span_to_number(text, &number) && number && number <= UINT32_MAX;
}

/* A user can put any id in an environment. squeue fails for one that does not fit an int, and the
 * node's other jobs would then not be listed either. */
static bool is_id_for_squeue(struct span text)
{
    uint64_t number = 0;
    return span_to_number(text, &number) && *text.at != '0' && number <= INT32_MAX;
}

/* Since Slurm 26.05 a job's cgroup has such a name, which does not give its id. */
static bool is_sluid(struct span name)
{
    return span_len(name) == SLUID_LENGTH && *name.at == 's' &&
           strspn(name.at + 1, "0123456789ABCDEFGHJKMNPQRSTVWXYZ") >= SLUID_LENGTH - 1;
}

/* v1 is .../slurm[_NODE]/uid_U/job_J/... and v2 is .../[NODE_]slurmstepd.scope/job_J/... Users can
 * give any name to the cgroups of their own session, so those are ignored. */
static struct span job_of_cgroup(struct span path)
{
    for (bool in_slurm = false; !span_empty(path);) {
        struct span name = span_take_field(&path, '/');
        if (span_starts(name, "user@"))
            break;
        if (in_slurm && (is_sluid(name) || (span_take(&name, "job_") && is_job_id(name))))
            return name;
        in_slurm = span_equals(name, "slurm") || span_starts(name, "slurm_") ||
                   span_find(name, "slurmstepd.scope") || (in_slurm && span_starts(name, "uid_"));
    }
    return span_of("");
}

void proc_read_cgroup(int directory, struct process_sample *process)
{
    for (struct span lines = proc_read(directory, "cgroup");
         !span_empty(lines) && !process->by_cgroup[0];)
        text_copy(process->by_cgroup, sizeof process->by_cgroup,
                  job_of_cgroup(span_take_field(&lines, '\n')));
}

/* "slurmstepd: [15.batch]" */
void proc_read_title(int directory, struct process_sample *process)
{
    struct span title = proc_read(directory, "cmdline");
    struct span id =
        span_take(&title, "slurmstepd: [") ? span_take_field(&title, '.') : span_of("");
    if (is_job_id(id))
        text_copy(process->by_title, sizeof process->by_title, id);
}

void proc_read_environment(int directory, const char *only_node, struct process_sample *process)
{
    struct span id = span_of(""), array = id, task = id;
    bool is_hook = false;
    for (struct span rest = proc_read(directory, "environ"); !span_empty(rest);) {
        struct span entry = span_take_field(&rest, '\0');
        if (!span_take(&entry, "SLURM"))
            continue;
        if (span_take(&entry, "_JOB_ID="))
            id = entry;
        else if (span_take(&entry, "_ARRAY_JOB_ID="))
            array = entry;
        else if (span_take(&entry, "_ARRAY_TASK_ID="))
            task = entry;
        else if (span_take(&entry, "D_NODENAME="))
            process->of_other_node = *only_node && !span_equals(entry, only_node);
        else
            is_hook |= span_starts(entry, "_SCRIPT_CONTEXT=");
    }

    uint64_t index = 0;
    if (is_id_for_squeue(id) && !is_hook)
        text_copy(process->by_environment, sizeof process->by_environment, id);
    if (is_job_id(array) && span_to_number(task, &index))
        text_format(process->array_task, sizeof process->array_task, "%.*s_%.*s", SPAN_ARGS(array),
                    SPAN_ARGS(task));
}
