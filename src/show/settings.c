/* SPDX-License-Identifier: Apache-2.0 */
#include "show/settings.h"

#include "base/text.h"
#include "config/keys.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/param.h>

json_t *settings_json(const struct settings *settings)
{
    json_t *tree = json_object();
    for (const struct setting *setting = settings_table; setting->key; setting++) {
        AUTO_FREE char *key = xstrdup(setting->key);
        char *leaf = strchr(key, '.');
        json_t *parent = tree;
        if (leaf) {
            *leaf++ = '\0';
            if (!json_object_get(tree, key))
                json_object_set_new(tree, key, json_object());
            parent = json_object_get(tree, key);
        }
        json_object_set(parent, leaf ? leaf : key, settings_value(settings, setting));
    }
    return tree;
}

static void print_setting(FILE *out, const struct settings *settings, const char *section,
                          const char *name)
{
    AUTO_FREE char *key = section ? xasprintf("%s.%s", section, name) : xstrdup(name);
    const struct setting *setting = keys_find(settings_table, key);
    const char *origin = settings_origin(settings, setting);

    fprintf(out, "%s%s: ", section ? "  " : "", name);
    json_dumpf(settings_value(settings, setting), out, JSON_ENCODE_ANY); /* JSON is YAML */
    if (origin) {
        char printable[512];
        text_clean(printable, sizeof printable, span_of(origin));
        fprintf(out, "  # from %s", printable);
    }
    fputc('\n', out);
}

void show_settings(FILE *out, const struct settings *settings)
{
    json_auto_t *tree = settings_json(settings);
    const char *name, *leaf;
    json_t *branch, *value;

    json_object_foreach (tree, name, branch) {
        if (!keys_have_section(settings_table, name)) {
            print_setting(out, settings, NULL, name);
            continue;
        }
        fprintf(out, "%s:\n", name);
        json_object_foreach (branch, leaf, value)
            print_setting(out, settings, name, leaf);
    }
}

/* A JSON string is valid YAML, and is never read as a number or a boolean. */
static void put_text(FILE *out, const char *before, const char *text)
{
    json_auto_t *string = json_string(text);
    fputs(before, out);
    json_dumpf(string, out, JSON_ENCODE_ANY);
}

static void put_heading(FILE *out, const char *heading, bool *has_begun)
{
    if (!*has_begun)
        fprintf(out, "    %s:\n", heading);
    *has_begun = true;
}

static void put_amount(FILE *out, const char *key, uint64_t amount, const char *unit,
                       bool *has_begun)
{
    if (!amount)
        return;
    put_heading(out, "expect", has_begun);
    fprintf(out, "      %s: %" PRIu64 "%s\n", key, amount, unit);
}

static uint64_t count_devices(const struct host_items *links, const char *type)
{
    uint64_t count = 0;
    for (size_t i = 0; i < links->count; i++)
        count += host_item_is_fixed_device(&links->items[i], type);
    return count;
}

static void put_amounts(FILE *out, const struct gpu_snapshot *snapshot,
                        const struct host_items items[SOURCE_COUNT])
{
    static const struct host_item unread;
    const struct host_item *machine =
        host_items_find(&items[SOURCE_MEMORY], ITEM_MACHINE, "machine") ?: &unread;
    int links = snapshot->driver.gpu_count ? INT_MAX : 0;
    for (size_t i = 0; i < snapshot->driver.gpu_count; i++)
        links = MIN(links, __builtin_popcountll(snapshot->listed[i].links_up));

    /* Leave a margin: firmware and the kernel reserve different amounts on equal nodes. */
    uint64_t memory = host_item_number(machine, VALUE_SIZE);
    memory -= MAX(memory / 100, MIN(memory / 10, UINT64_C(1) << 30));
    bool has_begun = false;
    put_amount(out, "sockets", host_item_number(machine, VALUE_SOCKETS), "", &has_begun);
    put_amount(out, "cores", host_item_number(machine, VALUE_CORES), "", &has_begun);
    put_amount(out, "threads", host_item_number(machine, VALUE_THREADS), "", &has_begun);
    put_amount(out, "memory", memory >> 20, "M", &has_begun);
    put_amount(out, "nics", count_devices(&items[SOURCE_PCIE], "nic"), "", &has_begun);
    put_amount(out, "nvmes", count_devices(&items[SOURCE_PCIE], "nvme"), "", &has_begun);
    put_amount(out, "nvswitches", count_devices(&items[SOURCE_PCIE], "nvswitch"), "", &has_begun);
    put_amount(out, "nvlinks", (uint64_t)links, "", &has_begun);
}

static void put_devices(FILE *out, const struct host_items *links)
{
    json_auto_t *done = json_object();
    bool has_begun = false, is_transient = false;
    for (size_t i = 0; i < links->count; i++) {
        const struct host_item *hop = &links->items[i];
        is_transient =
            host_item_is(hop, VALUE_HOP) ? is_transient : host_item_is(hop, VALUE_TRANSIENT);
        if (is_transient || !host_item_is(hop, VALUE_LANES) || json_object_get(done, hop->place))
            continue;
        json_object_set_new(done, hop->place, json_true());
        put_heading(out, "devices", &has_begun);
        put_text(out, "      - {pci: ", hop->place);
        fprintf(out, ", lanes: %" PRIu64 "}  # %s\n", host_item_number(hop, VALUE_LANES),
                host_item_is(hop, VALUE_HOP) ? "bridge" : hop->type);
    }
}

static void put_ports(FILE *out, const struct host_items *ports)
{
    bool has_begun = false;
    for (size_t i = 0; i < ports->count; i++) {
        const struct host_item *port = &ports->items[i];
        if (!host_item_is(port, VALUE_UP) || host_item_is(port, VALUE_TRANSIENT) ||
            strcmp(port->type, "virtual") == 0)
            continue;
        put_heading(out, "ports", &has_begun);
        put_text(out, "      - {name: ", port->name);
        if (host_item_is(port, VALUE_MBPS))
            fprintf(out, ", gbps: %g", (double)host_item_number(port, VALUE_MBPS) / 1000);
        fputs("}\n", out);
    }
}

static void put_mounts(FILE *out, const struct host_items *mounts)
{
    bool has_begun = false;
    for (size_t i = 0; i < mounts->count; i++) {
        const struct host_item *mount = &mounts->items[i];
        if (mount->kind != ITEM_MOUNT || !mount->type[0])
            continue;
        put_heading(out, "mounts", &has_begun);
        put_text(out, "      - {path: ", mount->name);
        put_text(out, ", type: ", mount->type);
        fprintf(out, ", mode: %s}\n", host_item_is(mount, VALUE_READ_ONLY) ? "ro" : "rw");
    }
}

void show_inventory(FILE *out, const char *node, const struct gpu_snapshot *snapshot,
                    const struct host_items items[SOURCE_COUNT])
{
    size_t gpus = MAX(snapshot->on_bus_count, snapshot->driver.gpu_count);
    fputs("# What this node has. Change `nodes` to list all nodes like it, such as gpu[01-32].\n"
          "groups:\n",
          out);
    put_text(out, "  - nodes: ", node);
    fputc('\n', out);
    if (gpus)
        fprintf(out, "    gpu: {expect: %zu}\n", gpus);
    put_amounts(out, snapshot, items);
    put_devices(out, &items[SOURCE_PCIE]);
    put_ports(out, &items[SOURCE_NETWORK]);
    put_mounts(out, &items[SOURCE_MOUNTS]);
}
