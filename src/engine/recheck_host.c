/* SPDX-License-Identifier: Apache-2.0 */
/* The host checks of a recheck. It reuses the agent's readings where it can, because the caller may
 * lack the rights to take them again. */
#include "base/json_path.h"
#include "config/expected.h"
#include "config/overrides.h"
#include "engine/recheck.h"

/* The list settings. Each entry is read into one item with the entry's name. */
static const struct list {
    enum setting_id id;
    enum source source;
    enum host_item_kind kind;
} lists[] = {
    {SETTING_MOUNTS, SOURCE_MOUNTS, ITEM_MOUNT},
    {SETTING_FILES, SOURCE_MOUNTS, ITEM_FILE},
    {SETTING_PROCESSES, SOURCE_SERVICES, ITEM_PROCESS},
    {SETTING_COMMANDS, SOURCE_COMMANDS, ITEM_COMMAND},
};

static bool reads_all_again(const struct recheck *recheck)
{
    return overrides_have(recheck->differing, SETTING_ROOT) ||
           overrides_have(recheck->differing, SETTING_HOST_TIMEOUT);
}

static bool is_source_of(enum source source, enum setting_id id)
{
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        if (lists[i].id == id)
            return lists[i].source == source;
    if (id == SETTING_PORTS)
        return source == SOURCE_NETWORK;
    return source == SOURCE_PCIE || source == SOURCE_MEMORY;
}

static bool must_read(const struct recheck *recheck, enum source source)
{
    for (enum setting_id id = SETTING_FIRST_EXPECTED; id <= SETTING_LAST_EXPECTED; id++)
        if (overrides_have(recheck->differing, id) && is_source_of(source, id))
            return true;
    return source != SOURCE_COMMANDS && reads_all_again(recheck);
}

/* The agent's reading of an entry, if it can be reused; or NULL. If the agent's probe of the entry
 * is stuck, its reading is always reused, so that no second probe gets stuck. */
static const struct host_item *find_reusable(const struct recheck *recheck, const struct list *list,
                                             const json_t *entry)
{
    const char *identity = settings_table[list->id].fields[0].key;
    const char *name = json_path_text(entry, identity);
    const struct host_items *items = recheck->agent_state.readings.items[list->source];
    const struct host_item *item =
        items && !items->trouble[0] ? host_items_find(items, list->kind, name) : NULL;
    if (!item || list->id == SETTING_COMMANDS)
        return overrides_have_command(recheck->differing, entry) ? NULL : item;

    const json_t *had =
        json_path_find(expected_get(recheck->agent.policy.expected, list->id), identity, name);
    bool is_stuck = item->state == ITEM_STUCK || item->state == ITEM_QUEUED;
    return is_stuck || (json_equal(had, entry) && !reads_all_again(recheck)) ? item : NULL;
}

/* Copies the agent's reusable items into `reused`. Returns the entries that must still be read, in
 * the form of config/expected.h. The caller owns the result. */
static json_t *split_entries(const struct recheck *recheck, struct host_reading *reused)
{
    json_t *left = json_copy(recheck->merged.policy.expected);
    for (const struct list *list = lists; list < lists + ARRAY_LEN(lists); list++) {
        const json_t *entries = expected_get(recheck->merged.policy.expected, list->id);
        json_auto_t *unread = json_array();
        for (size_t i = 0; must_read(recheck, list->source) && i < json_array_size(entries); i++) {
            const struct host_item *item = find_reusable(recheck, list, json_array_get(entries, i));
            if (item)
                host_items_add(&reused->items[list->source], item);
            else
                json_array_append(unread, json_array_get(entries, i));
        }
        json_object_del(left, settings_table[list->id].key);
        if (json_array_size(unread))
            json_object_set(left, settings_table[list->id].key, unread);
    }
    return left;
}

/* Only root probes the network mounts that the settings do not list. */
static void keep_unlisted_mounts(const struct recheck *recheck, struct host_items *reused)
{
    const struct host_items *items = recheck->agent_state.readings.items[SOURCE_MOUNTS];
    const json_t *listed = expected_get(recheck->merged.policy.expected, SETTING_MOUNTS);
    if (!items || overrides_have(recheck->differing, SETTING_ROOT))
        return;
    for (size_t i = 0; i < items->count; i++) {
        const struct host_item *item = &items->items[i];
        if (item->kind == ITEM_MOUNT && item->state != ITEM_ABSENT &&
            host_item_is(item, VALUE_REMOTE) && !json_path_find(listed, "path", item->name))
            host_item_set(host_items_add(reused, item), VALUE_LISTED, false);
    }
}

static void read_sources(const struct recheck *recheck, json_t *expected, struct host_reading *out)
{
    unsigned what = 0;
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        if (source_is_inspected(source) && must_read(recheck, source))
            what |= source == SOURCE_COMMANDS ? INSPECT_COMMANDS : INSPECT_HARDWARE;

    struct run_config config = recheck->merged;
    struct host_reader host_reader;
    config.policy.expected = expected;
    host_reader_start(&host_reader, &config, what);
    host_reader_finish(&host_reader, out);
}

void recheck_host(struct recheck *recheck)
{
    AUTO(host_reading_clear) struct host_reading reading = {0};
    AUTO(host_reading_clear) struct host_reading reused = {0};
    AUTO(host_reading_clear) struct host_reading own = {0};
    json_auto_t *left = split_entries(recheck, &reused);
    if (must_read(recheck, SOURCE_MOUNTS))
        keep_unlisted_mounts(recheck, &reused.items[SOURCE_MOUNTS]);
    read_sources(recheck, left, &own);

    for (enum source source = 0; source < SOURCE_COUNT; source++) {
        const struct host_items *from = own.has[source] && must_read(recheck, source)
                                            ? &own.items[source]
                                            : recheck->agent_state.readings.items[source];
        struct host_items *items = &reading.items[source];
        reading.has[source] = from != NULL;
        if (!from)
            continue;
        *items = host_items_copy(&reused.items[source]);
        memcpy(items->trouble, from->trouble, sizeof items->trouble);
        for (size_t i = 0; i < from->count; i++)
            if (!host_items_find(&reused.items[source], from->items[i].kind, from->items[i].name))
                host_items_add(items, &from->items[i]);
    }
    monitor_inspect(recheck->monitor, &reading);
}
