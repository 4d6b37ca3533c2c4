/* SPDX-License-Identifier: Apache-2.0 */
/* live_node: a monitor in virtual time, with its files in a temporary folder, on which a test runs
 * one of the agent's parts. The node has one GPU, which tests/standin/nvml.c plays. */
#pragma once

#include "virtual_loop.h"

#include <ftw.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/json_path.h"
#include "engine/monitor.h"
#include "judge/findings.h"

#define GPU "0000:3b:00.0"
#define GPU_UUID "GPU-00000000-90de-4b16-a7c3-5e28d4f0b961"

struct live_node {
    char folder[32];
    struct loop loop;
    struct run_config config;
    struct monitor *monitor;
    json_t *events; /* all so far */
    struct timer *tick;

    /* Called after each settling, if set. */
    void (*review)(struct live_node *node);
    void *part;
};

/* The path is relative to the node's folder, which is the working directory. */
static inline void write_file(const char *path, const char *mode, const char *text)
{
    FILE *file = xcheck(fopen(path, mode));
    fputs(text, file);
    fclose(file);
}

/* Each is a line of words, as tests/standin/nvml.c describes. */
static inline void set_driver(const char *driver, const char *gpu)
{
    AUTO_FREE char *text =
        xasprintf("%s\npci=" GPU " uuid=" GPU_UUID " %s celsius=40 ecc=0 remap_pending=0 "
                  "remap_failed=0\n",
                  driver, gpu);
    write_file("nvml.new", "w", text);
    assert_int_equal(rename("nvml.new", "nvml"), 0);
}

static inline void write_log(const char *message)
{
    AUTO_FREE char *line = xasprintf("4,1,5000000,-;%s\n", message);
    write_file("kernel.log", "a", line);
}

static inline void live_node_read_log(void *context)
{
    while (follower_read(monitor_log(((struct live_node *)context)->monitor)))
        continue;
}

static inline void live_node_settle(void *context)
{
    struct live_node *node = context;
    json_auto_t *events = monitor_settle(node->monitor);
    json_array_extend(node->events, events);
    if (node->review)
        node->review(node);
}

static inline void live_node_tick(void *context)
{
    struct live_node *node = context;
    live_node_read_log(node);
    live_node_settle(node);
    timer_set(node->tick, SECOND_MS);
}

static inline void make_node_files(void)
{
    struct error err;
    assert_int_equal(file_make_directory("root/sys/bus/pci/devices/" GPU, 0700, &err), 0);
    write_file("root/sys/bus/pci/devices/" GPU "/vendor", "w", "0x10de\n");
    write_file("root/sys/bus/pci/devices/" GPU "/class", "w", "0x030200\n");
    assert_int_equal(symlink("../../drivers/nvidia", "root/sys/bus/pci/devices/" GPU "/driver"), 0);
    assert_int_equal(mkdir("root/proc", 0700) | mkdir("state", 0700), 0);
    write_file("kernel.log", "w", "");
    write_file("nvml.calls", "w", "");
    set_driver("", "recovery=0");
    setenv("NVML_STANDIN", "nvml", true);
}

/* `settings` are KEY=VALUE, and end with NULL. */
static inline void live_node_init(struct live_node *node, const char *const *settings)
{
    AUTO_FREE char *program = xcheck(realpath("/proc/self/exe", NULL));
    AUTO_FREE char *library =
        xasprintf("gpu.nvml_library=%s/nvml-current/libnvidia-ml.so.1", dirname(program));
    const char *all[16] = {library, "node=n1", "root=root", "kernel_log=kernel.log",
                           "state_dir=state"};
    size_t count = 5;
    while (*settings)
        all[count++] = *settings++;

    *node = (struct live_node){P_tmpdir "/sickbay-XXXXXX", virtual_loop_make()};
    assert_int_equal(chdir(xcheck(mkdtemp(node->folder))), 0);
    make_node_files();
    struct error err;
    if (run_config_load(&node->config, "/dev/null", (char *const *)all, count, &err) < 0)
        fail_msg("%s", err.text);
    node->events = json_array();
    node->monitor = monitor_new(&node->config);
    monitor_set_clock(node->monitor, node->loop.clock);
    monitor_watch(node->monitor, &node->config);
    live_node_read_log(node);
    node->tick = timer_new(&node->loop, live_node_tick, node);
    timer_set(node->tick, SECOND_MS);
}

static inline int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                               struct FTW *walk UNUSED)
{
    return remove(path);
}

static inline void live_node_clear(struct live_node *node)
{
    timer_free(node->tick);
    monitor_free(&node->monitor);
    run_config_clear(&node->config);
    json_decref(node->events);
    loop_clear(&node->loop);
    assert_int_equal(chdir("/") | nftw(node->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

#define LIVE_NODE(name, ...)                                                         \
    AUTO(live_node_clear) struct live_node name##_;                                  \
    struct live_node *const name = &name##_; /* NOLINT: a name, not an expression */ \
    live_node_init(name, (const char *const[]){__VA_ARGS__, NULL})

static inline void advance(struct live_node *node, int64_t ms)
{
    virtual_loop_advance(&node->loop, ms);
}

static inline enum status status_of(const struct live_node *node)
{
    return node_status(monitor_state(node->monitor));
}

/* Returns the first fault of that rule, or NULL. */
static inline const struct fault *fault_of(const struct live_node *node, const char *rule)
{
    const struct node_state *state = monitor_state(node->monitor);
    for (size_t i = 0; i < state->fault_count; i++)
        if (strcmp(state->faults[i]->key.rule, rule) == 0)
            return state->faults[i];
    return NULL;
}

/* Counts the events in which the value of `key` contains `words`. */
static inline size_t count_events(const struct live_node *node, const char *key, const char *words)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(node->events); i++)
        count += strstr(json_path_text(json_array_get(node->events, i), key), words) != NULL;
    return count;
}
