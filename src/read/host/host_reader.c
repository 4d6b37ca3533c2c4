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
#include "base/probe_lock.h"
#include "base/text.h"
#include "config/expected.h"
#include "read/host/commands.h"
#include "read/host/mounts.h"

#define INSPECT_COMMAND "--internal-inspect"

enum {
    TURN_WAIT_MS = 1000, /* another check's probe is done long before, unless it is stuck */
    SLACK_MS = 200,
    HAND_OFF_MS = 50, /* after this long, another process goes on with the areas that are left */
    PROBES_MAX = 3 * EXPECTED_MAX,
};

struct sheets {
    atomic_size_t next_area;
    struct area_sheet of[SOURCE_COMMANDS - SOURCE_PCIE + 1];
};

static const struct {
    enum source source;
    void (*read)(const struct area *area);
} areas[] = {
    {SOURCE_PCIE, area_read_pcie},       {SOURCE_NETWORK, area_read_ports},
    {SOURCE_MEMORY, area_read_memory},   {SOURCE_DISKS, area_read_disks},
    {SOURCE_SENSORS, area_read_sensors}, {SOURCE_SERVICES, area_read_services},
};

/* The child's side. */
struct crew {
    const json_t *brief;
    struct sheets *sheets;
    int root;
    struct probe {
        pid_t pid; /* 0 once it has ended */
        int64_t deadline_ms;
        bool ends_itself;
    } probes[PROBES_MAX];
    size_t count;
};

static struct area area_of(const struct crew *crew, enum source source)
{
    return (struct area){crew->root,
                         strcmp(tree_text(crew->brief, "root"), "/") == 0,
                         tree_at(crew->brief, "expected"),
                         &crew->sheets->of[source - SOURCE_PCIE],
                         tree_text(crew->brief, "state_dir"),
                         tree_text(crew->brief, "root")};
}

static int64_t timeout_of(const struct crew *crew)
{
    return json_integer_value(tree_at(crew->brief, "timeout_ms"));
}

/* Returns true in the new process. */
static bool hire(struct crew *crew, const struct area *area, int64_t timeout_ms, bool ends_itself)
{
    pid_t pid = fork();
    if (pid > 0)
        crew->probes[crew->count++] =
            (struct probe){pid, clock_uptime_ms() + timeout_ms, ends_itself};
    else if (pid == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    else
        area_fail(area, "cannot start a probe: %s", strerror(errno));
    return pid == 0;
}

static bool take_turn(const struct crew *crew, const char *what, int64_t patience_ms)
{
    return turn_take(turn_name(tree_text(crew->brief, "root"), what), patience_ms);
}

static int64_t turn_patience_ms(const struct crew *crew)
{
    return MIN(TURN_WAIT_MS, timeout_of(crew) / 2);
}

static void probe_mounts(struct crew *crew, bool wants_all)
{
    int64_t timeout_ms = timeout_of(crew), patience_ms = turn_patience_ms(crew);
    struct area area = area_of(crew, SOURCE_MOUNTS);
    struct mounts_plan plan = mounts_plan_make(&area, wants_all);
    const char *mount;
    const json_t *parts;
    json_object_foreach (plan.probes, mount, parts) {
        if (!hire(crew, &area, timeout_ms, false))
            continue;
        (take_turn(crew, mount, patience_ms) ? mounts_probe : mounts_give_up)(&area, &plan, mount);
        _exit(0);
    }
    area.sheet->is_done = true;
}

/* Each may wait out another check's run before its own. */
static void run_commands(struct crew *crew)
{
    struct area area = area_of(crew, SOURCE_COMMANDS);
    const json_t *commands = expected_get(area.expected, SETTING_COMMANDS);
    for (size_t i = 0; i < json_array_size(commands); i++) {
        const json_t *entry = json_array_get(commands, i);
        struct part *part = area_add(&area, PART_COMMAND, "%s", tree_text(entry, "name"));
        int64_t timeout_ms = command_timeout_ms(entry);
        part->state = PART_STUCK;
        if (!hire(crew, &area, 2 * timeout_ms + SLACK_MS, true))
            continue;
        if (take_turn(crew, part->name, timeout_ms))
            command_run(entry, tree_text(crew->brief, "node"), part);
        else
            part->state = PART_QUEUED;
        _exit(0);
    }
    area.sheet->is_done = true;
}

/* Returns when the next of those still at work is due; or 0 if there is none. One that is late is
 * killed, and given a moment to go. */
static int64_t review(struct crew *crew)
{
    int64_t now_ms = clock_uptime_ms(), next_ms = INT64_MAX;
    for (struct probe *probe = crew->probes; probe < crew->probes + crew->count; probe++) {
        if (probe->pid && child_reap(probe->pid))
            probe->pid = 0;
        if (probe->pid && now_ms >= probe->deadline_ms && !probe->ends_itself) {
            kill(probe->pid, SIGKILL);
            *probe = (struct probe){probe->pid, now_ms + SLACK_MS / 4, true};
        }
        if (probe->pid && now_ms < probe->deadline_ms)
            next_ms = MIN(next_ms, probe->deadline_ms);
    }
    return next_ms == INT64_MAX ? 0 : next_ms;
}

/* Returns sooner if some process ends. */
static void wait_until(int64_t due_ms, const sigset_t *endings)
{
    int64_t left_ms = MAX(due_ms - clock_uptime_ms(), 0);
    sigtimedwait(endings, NULL,
                 &(struct timespec){left_ms / SECOND_MS, left_ms % SECOND_MS * 1000000});
}

static void read_remaining_areas(const struct crew *crew)
{
    for (size_t i; (i = crew->sheets->next_area++) < ARRAY_LEN(areas); turn_end()) {
        struct area area = area_of(crew, areas[i].source);
        AUTO_FREE char *title = xasprintf("source %s", source_names[areas[i].source]);
        if (take_turn(crew, title, turn_patience_ms(crew)))
            areas[i].read(&area);
        else
            area_fail(&area, "an earlier reading is still stuck");
        area.sheet->is_done = true;
    }
}

/* One process reads them all, unless it is slow or dies: a fork costs more than most readings. */
static void read_areas(struct crew *crew, const sigset_t *endings)
{
    for (size_t i = 0; i < ARRAY_LEN(areas) && crew->sheets->next_area < ARRAY_LEN(areas); i++) {
        struct area area = area_of(crew, areas[i].source);
        const struct probe *probe = &crew->probes[crew->count];
        if (hire(crew, &area, timeout_of(crew), false)) {
            read_remaining_areas(crew);
            _exit(0);
        }
        int64_t due_ms = clock_uptime_ms() + MIN(HAND_OFF_MS, timeout_of(crew) / 20);
        while (review(crew) && probe->pid && clock_uptime_ms() < due_ms)
            wait_until(due_ms, endings);
    }
}

void inspector_serve_if_child(int argc, char **argv)
{
    static struct crew crew;
    if (argc != 3 || strcmp(argv[1], INSPECT_COMMAND) != 0)
        return;
    crew.sheets = child_begin(sizeof *crew.sheets);
    size_t size = strtoul(argv[2], NULL, 10);
    AUTO_FREE char *brief = xcalloc(size, 1);
    child_await(brief, size);
    crew.brief = json_loadb(brief, size, 0, NULL);
    crew.root = open(tree_text(crew.brief, "root"), O_PATH | O_DIRECTORY | O_CLOEXEC);
    text_init();

    signal(SIGCHLD, SIG_DFL); /* whoever started us may ignore it */
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGCHLD);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    json_int_t what = json_integer_value(tree_at(crew.brief, "what"));
    if (what & INSPECT_COMMANDS)
        run_commands(&crew);
    if (what & INSPECT_HARDWARE) {
        probe_mounts(&crew, what & INSPECT_EVERYTHING);
        read_areas(&crew, &endings);
    }

    for (int64_t due_ms; (due_ms = review(&crew));)
        wait_until(due_ms, &endings);
    child_send("", 1);
    _exit(0);
}

int64_t inspector_patience_ms(const struct site *site, unsigned what)
{
    const json_t *commands = expected_get(site->policy.expected, SETTING_COMMANDS);
    int64_t longest_ms =
        what & INSPECT_HARDWARE ? settings_duration_ms(&site->settings, SETTING_HOST_TIMEOUT) : 0;
    for (size_t i = 0; (what & INSPECT_COMMANDS) && i < json_array_size(commands); i++)
        longest_ms = MAX(longest_ms, 2 * command_timeout_ms(json_array_get(commands, i)));
    return longest_ms + SECOND_MS;
}

void inspector_start(struct inspector *inspector, const struct site *site, unsigned what)
{
    json_auto_t *expected = json_copy(site->policy.expected);
    if (what & INSPECT_EVERYTHING)
        json_object_set_new(expected, settings_table[SETTING_EXPECT_CORES].key, json_string("0"));
    json_auto_t *brief = json_pack(
        "{ss ss ss si sI sO}", "root", site_text(site, SETTING_ROOT), "state_dir",
        site_text(site, SETTING_STATE_DIR), "node", site->node, "what", what, "timeout_ms",
        (json_int_t)settings_duration_ms(&site->settings, SETTING_HOST_TIMEOUT), "expected",
        expected);
    AUTO_FREE char *text = xcheck(json_dumps(brief, JSON_COMPACT));
    AUTO_FREE char *size = xasprintf("%zu", strlen(text)); /* anyone can read an argument */
    char *const argv[] = {program_invocation_name, INSPECT_COMMAND, size, NULL};

    *inspector = (struct inspector){
        .what = what, .deadline_ms = clock_uptime_ms() + inspector_patience_ms(site, what)};
    if (what &&
        child_start(argv, sizeof(struct sheets), &inspector->child, &inspector->trouble) == 0)
        child_tell(&inspector->child, text, strlen(text));
}

static void copy_sheet(const struct area_sheet *sheet, struct parts *out)
{
    if (!sheet->is_done) {
        AUTO_FREE char *cause = xasprintf("reading %.*s did not end in time", (int)sizeof sheet->at,
                                          sheet->at[0] ? sheet->at : "it");
        text_clean(out->trouble, sizeof out->trouble, span_of(cause));
        return;
    }
    memcpy(out->trouble, sheet->trouble, sizeof out->trouble);
    for (size_t i = 0; i < MIN(sheet->count, PARTS_MAX); i++)
        parts_add(out, &sheet->parts[i]);
}

pid_t inspector_finish(struct inspector *inspector, struct host_reading *out)
{
    const struct sheets *sheets = inspector->child.shared;
    pid_t pid = inspector->child.pid;
    if (pid)
        child_receive(&inspector->child, &(char){0}, 1, inspector->deadline_ms);

    for (enum source source = SOURCE_PCIE; source <= SOURCE_COMMANDS; source++) {
        struct parts *parts = &out->parts[source];
        if (!(inspector->what & (source == SOURCE_COMMANDS ? INSPECT_COMMANDS : INSPECT_HARDWARE)))
            continue;
        out->has[source] = true;
        parts_clear(parts);
        if (pid)
            copy_sheet(&sheets->of[source - SOURCE_PCIE], parts);
        else
            text_clean(parts->trouble, sizeof parts->trouble, span_of(inspector->trouble.text));
    }
    child_stop(&inspector->child);
    inspector->what = 0;
    return pid;
}

void host_reading_clear(struct host_reading *reading)
{
    for (size_t i = 0; i < SOURCE_COUNT; i++) {
        parts_clear(&reading->parts[i]);
        reading->has[i] = false;
    }
}
