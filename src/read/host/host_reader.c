/* SPDX-License-Identifier: Apache-2.0 */
#include "read/host/host_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/program.h"
#include "base/text.h"
#include "config/expected.h"
#include "read/host/mounts.h"

#define INSPECT_COMMAND "--internal-inspect"
#define INSPECT_OUTSIDE_COMMAND "--internal-inspect-outside"

enum {
    PROBE_LOCK_WAIT_MS = 1000, /* another check's probe is done long before, unless it is stuck */
    SLACK_MS = 200,
    SYSTEMD_RUN_MS = 10000, /* systemd starts nothing while it reloads */
    HAND_OFF_MS = 50,       /* after this long, another process reads the remaining sources */
    PROBES_MAX = 3 * EXPECTED_MAX,
};

struct reader_shm {
    atomic_size_t next_source;
    struct host_source_shm of[SOURCE_COMMANDS - SOURCE_PCIE + 1];
};

static const struct {
    enum source source;
    void (*read)(const struct host_source *source);
} hardware_sources[] = {
    {SOURCE_PCIE, host_source_read_pcie},       {SOURCE_NETWORK, host_source_read_ports},
    {SOURCE_MEMORY, host_source_read_memory},   {SOURCE_DISKS, host_source_read_disks},
    {SOURCE_SENSORS, host_source_read_sensors}, {SOURCE_SERVICES, host_source_read_services},
};

/* The state of the child. */
struct host_children {
    struct host_source common; /* what all sources have; `shared` is not set */
    struct reader_shm *shm;
    int64_t timeout_ms;
    struct probe {
        struct child_guard process; /* whose pid is 0 once it has ended */
        int64_t deadline_ms;
        bool has_own_deadline;
    } probes[PROBES_MAX];
    size_t count;
};

static struct host_source source_of(const struct host_children *children, enum source id)
{
    struct host_source source = children->common;
    source.shared = &children->shm->of[id - SOURCE_PCIE];
    return source;
}

/* Returns true in the new process. */
static bool start_probe(struct host_children *children, const struct host_source *source,
                        int64_t timeout_ms, bool has_own_deadline)
{
    pid_t pid = fork();
    if (pid > 0)
        children->probes[children->count++] =
            (struct probe){{pid}, clock_uptime_ms() + timeout_ms, has_own_deadline};
    else if (pid == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    else
        host_source_fail(source, "cannot start a probe: %s", strerror(errno));
    return pid == 0;
}

static bool lock_probe(const struct host_children *children, const char *what)
{
    return child_guard_lock(children->common.root_path, what,
                            MIN(PROBE_LOCK_WAIT_MS, children->timeout_ms / 2));
}

static void probe_mounts(struct host_children *children, bool wants_all)
{
    struct host_source source = source_of(children, SOURCE_MOUNTS);
    struct mounts_plan plan = mounts_plan_make(&source, wants_all);
    const char *mount;
    const json_t *items;
    json_object_foreach (plan.probes, mount, items) {
        if (!start_probe(children, &source, children->timeout_ms, false))
            continue;
        mounts_probe(&source, &plan, mount, lock_probe(children, mount));
        _exit(0);
    }
    source.shared->is_done = true;
}

static void note_result(const json_t *entry, const struct program_result *result,
                        struct host_item *item)
{
    int status = result->status;
    const json_t *patterns = json_path_at(entry, "output");
    struct span output = {result->output, result->output + result->length}, rest = output;
    while (span_take(&rest, "\n"))
        continue;
    text_clean(item->detail, sizeof item->detail, span_trim(span_take_field(&rest, '\n')));
    if (WIFSIGNALED(status))
        text_format(item->detail, sizeof item->detail, "it was ended by signal %d",
                    WTERMSIG(status));
    else
        host_item_set(item, VALUE_CODE, WEXITSTATUS(status));
    host_source_note_unmatched(item, patterns, output);
    atomic_thread_fence(memory_order_release);
    item->state = WIFSIGNALED(status) ? ITEM_FAILED : ITEM_READ;
}

/* At the deadline it kills the command's whole process group. It returns only when all those
 * processes have ended, so the probe's lock keeps another run from starting beside a stuck one. */
static void run_command(const json_t *entry, const char *node, struct host_item *item)
{
    json_auto_t *words = json_pack("[ssss]", "/bin/sh", "-c", json_path_text(entry, "run"), "sh");
    json_auto_t *environment = json_pack("[sss+]", SHELL_PATH, "LC_ALL=C", "SICKBAY_NODE=", node);
    struct child_guard guard = {0};
    struct program program = {words, environment, command_timeout_ms(entry), .guard = &guard,
                              .keep = PROGRAM_KEEP_START};
    AUTO(program_result_clear) struct program_result result = {0};

    prctl(PR_SET_PDEATHSIG, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* so that we can wait for the whole process group */
    int rc = chdir("/") < 0 ? -errno : program_execute(&program, &result);
    if (rc == 0) {
        note_result(entry, &result, item);
    } else if (rc != -ETIMEDOUT) {
        text_format(item->detail, sizeof item->detail, "cannot run it: %s", strerror(-rc));
        item->state = ITEM_FAILED;
    }
    while (guard.pid && waitpid(guard.pid, NULL, 0) > 0)
        continue;
}

/* Each command may first have to wait for another check's run of it. */
static void run_commands(struct host_children *children, const char *node)
{
    struct host_source source = source_of(children, SOURCE_COMMANDS);
    const json_t *commands = expected_get(source.expected, SETTING_COMMANDS);
    for (size_t i = 0; i < json_array_size(commands); i++) {
        const json_t *entry = json_array_get(commands, i);
        struct host_item *item =
            host_source_add(&source, ITEM_COMMAND, "%s", json_path_text(entry, "name"));
        int64_t timeout_ms = command_timeout_ms(entry);
        item->state = ITEM_STUCK;
        if (!start_probe(children, &source, 2 * timeout_ms + SLACK_MS, true))
            continue;
        if (child_guard_lock(source.root_path, item->name, timeout_ms))
            run_command(entry, node, item);
        else
            item->state = ITEM_QUEUED;
        _exit(0);
    }
    source.shared->is_done = true;
}

/* Returns the earliest deadline of the probes that still run; or 0 if there is none. A late probe
 * is killed, and gets a short new deadline in which to end. */
static int64_t check_probes(struct host_children *children)
{
    int64_t now_ms = clock_uptime_ms(), next_ms = INT64_MAX;
    for (struct probe *probe = children->probes; probe < children->probes + children->count;
         probe++) {
        if (!child_guard_is_alive(&probe->process))
            continue;
        if (now_ms >= probe->deadline_ms && !probe->has_own_deadline) {
            kill(probe->process.pid, SIGKILL);
            *probe = (struct probe){probe->process, now_ms + SLACK_MS / 4, true};
        }
        if (now_ms < probe->deadline_ms)
            next_ms = MIN(next_ms, probe->deadline_ms);
    }
    return next_ms == INT64_MAX ? 0 : next_ms;
}

/* Returns sooner if some process ends. */
static void wait_until(int64_t due_ms, const sigset_t *child_signal)
{
    int64_t left_ms = MAX(due_ms - clock_uptime_ms(), 0);
    sigtimedwait(child_signal, NULL,
                 &(struct timespec){left_ms / SECOND_MS, left_ms % SECOND_MS * 1000000});
}

static void read_remaining_sources(const struct host_children *children)
{
    for (size_t i; (i = children->shm->next_source++) < ARRAY_LEN(hardware_sources);
         child_guard_unlock()) {
        struct host_source source = source_of(children, hardware_sources[i].source);
        AUTO_FREE char *title = xasprintf("source %s", source_names[hardware_sources[i].source]);
        if (lock_probe(children, title))
            hardware_sources[i].read(&source);
        else
            host_source_fail(&source, "an earlier reading is still stuck");
        source.shared->is_done = true;
    }
}

/* One process reads them all, unless it is slow or dies: a fork costs more than most readings. */
static void read_sources(struct host_children *children, const sigset_t *child_signal)
{
    for (size_t i = 0; i < ARRAY_LEN(hardware_sources) &&
                       children->shm->next_source < ARRAY_LEN(hardware_sources);
         i++) {
        struct host_source source = source_of(children, hardware_sources[i].source);
        const struct probe *probe = &children->probes[children->count];
        if (start_probe(children, &source, children->timeout_ms, false)) {
            read_remaining_sources(children);
            _exit(0);
        }
        int64_t due_ms = clock_uptime_ms() + MIN(HAND_OFF_MS, children->timeout_ms / 20);
        while (check_probes(children) && probe->process.pid && clock_uptime_ms() < due_ms)
            wait_until(due_ms, child_signal);
    }
}

/* The site's commands must give the same result as in root's shell. In the sandbox of our systemd
 * unit many would fail, and so take out a healthy node. */
static bool leaves_sandbox(unsigned what)
{
    return what == INSPECT_COMMANDS && getenv("SICKBAY_SANDBOXED");
}

void host_reader_serve_if_child(int argc, char **argv)
{
    static struct host_children children;
    bool is_leaving = argc == 3 && strcmp(argv[1], INSPECT_OUTSIDE_COMMAND) == 0;
    if (!is_leaving && (argc != 3 || strcmp(argv[1], INSPECT_COMMAND) != 0))
        return;
    size_t size = strtoul(argv[2], NULL, 10);
    if (is_leaving) {
        AUTO_FREE char *arguments = xasprintf(INSPECT_COMMAND " %zu", size);
        child_leave_sandbox(arguments, "The commands that sickbayd checks");
    }
    children.shm = child_begin(sizeof *children.shm);
    AUTO_FREE char *text = xcalloc(size, 1);
    child_await(text, size);
    const json_t *request = json_loadb(text, size, 0, NULL);
    const char *root = json_path_text(request, "root");
    children.common = (struct host_source){
        .root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC),
        .root_path = root,
        .is_own_root = strcmp(root, "/") == 0,
        .expected = json_path_at(request, "expected"),
        .state_dir = json_path_text(request, "state_dir"),
    };
    children.timeout_ms = json_path_integer(request, "timeout_ms");
    text_init();

    signal(SIGCHLD, SIG_DFL); /* our parent may ignore it */
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, NULL);
    json_int_t what = json_path_integer(request, "what");
    if (what & INSPECT_COMMANDS)
        run_commands(&children, json_path_text(request, "node"));
    if (what & INSPECT_HARDWARE) {
        probe_mounts(&children, what & INSPECT_EVERYTHING);
        read_sources(&children, &child_signal);
    }

    for (int64_t due_ms; (due_ms = check_probes(&children));)
        wait_until(due_ms, &child_signal);
    child_send("", 1);
    _exit(0);
}

int64_t host_reader_timeout_ms(const struct run_config *config, unsigned what)
{
    const json_t *commands = expected_get(config->policy.expected, SETTING_COMMANDS);
    int64_t longest_ms =
        what & INSPECT_HARDWARE ? settings_duration_ms(&config->settings, SETTING_HOST_TIMEOUT) : 0;
    for (size_t i = 0; (what & INSPECT_COMMANDS) && i < json_array_size(commands); i++)
        longest_ms = MAX(longest_ms, 2 * command_timeout_ms(json_array_get(commands, i)));
    return longest_ms + SECOND_MS + (leaves_sandbox(what) ? SYSTEMD_RUN_MS : 0);
}

void host_reader_start(struct host_reader *reader, const struct run_config *config, unsigned what)
{
    json_auto_t *expected = json_copy(config->policy.expected);
    if (what & INSPECT_EVERYTHING)
        json_object_set_new(expected, settings_table[SETTING_EXPECT_CORES].key, json_string("0"));
    json_auto_t *request = json_pack(
        "{ss ss ss si sI sO}", "root", run_config_text(config, SETTING_ROOT), "state_dir",
        run_config_text(config, SETTING_STATE_DIR), "node", config->node, "what", what,
        "timeout_ms", (json_int_t)settings_duration_ms(&config->settings, SETTING_HOST_TIMEOUT),
        "expected", expected);
    AUTO_FREE char *text = xcheck(json_dumps(request, JSON_COMPACT));
    AUTO_FREE char *size = xasprintf("%zu", strlen(text)); /* anyone can read an argument */
    char *const argv[] = {program_invocation_name,
                          leaves_sandbox(what) ? INSPECT_OUTSIDE_COMMAND : INSPECT_COMMAND, size,
                          NULL};

    *reader = (struct host_reader){
        .what = what, .deadline_ms = clock_uptime_ms() + host_reader_timeout_ms(config, what)};
    if (what && child_start(argv, sizeof(struct reader_shm), &reader->child, &reader->error) == 0)
        child_send_request(&reader->child, text, strlen(text));
}

static void copy_shared(const struct host_source_shm *shared, struct host_items *out)
{
    if (!shared->is_done) {
        AUTO_FREE char *cause =
            xasprintf("reading %.*s did not end in time", (int)sizeof shared->at,
                      shared->at[0] ? shared->at : "it");
        text_clean(out->error, sizeof out->error, span_of(cause));
        return;
    }
    memcpy(out->error, shared->error, sizeof out->error);
    for (size_t i = 0; i < MIN(shared->count, HOST_ITEMS_MAX); i++)
        host_items_add(out, &shared->items[i]);
}

struct child_guard host_reader_finish(struct host_reader *reader, struct host_reading *out)
{
    const struct reader_shm *shm = reader->child.shared;
    pid_t pid = reader->child.pid;
    if (pid)
        child_receive(&reader->child, &(char){0}, 1, reader->deadline_ms);

    for (enum source source = SOURCE_PCIE; source <= SOURCE_COMMANDS; source++) {
        struct host_items *items = &out->items[source];
        if (!(reader->what & (source == SOURCE_COMMANDS ? INSPECT_COMMANDS : INSPECT_HARDWARE)))
            continue;
        out->has[source] = true;
        host_items_clear(items);
        if (pid)
            copy_shared(&shm->of[source - SOURCE_PCIE], items);
        else
            text_clean(items->error, sizeof items->error, span_of(reader->error.text));
    }
    struct child_guard guard = {0};
    child_stop_guarded(&reader->child, &guard, 0);
    reader->what = 0;
    return guard;
}

void host_reading_clear(struct host_reading *reading)
{
    for (size_t i = 0; i < SOURCE_COUNT; i++) {
        host_items_clear(&reading->items[i]);
        reading->has[i] = false;
    }
}
