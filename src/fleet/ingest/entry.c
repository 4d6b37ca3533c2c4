/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/ingest/entry.h"

#include <errno.h>

#include "base/json_path.h"
#include "base/text.h"
#include "events/event_log.h"

struct label label_of(const char *text)
{
    return label_at(span_of(text));
}

/* The top-level instance-id names the event's writer, which may be ParallelCluster's head node. */
static void find_node(struct entry *entry)
{
    const json_t *compute = json_path_at(entry->event, "compute");
    const json_t *listed = json_path_at(entry->detail, "nodes");
    const char *machine = json_path_text(compute, "instance-id");
    if (!compute && json_array_size(listed) == 1)
        compute = json_array_get(listed, 0);
    else if (compute && !*machine)
        machine = json_path_text(entry->event, "instance-id");
    entry->node = label_of(json_path_text(compute, "name"));
    entry->machine = label_of(machine);
}

static int check_heartbeat(const struct entry *entry, struct error *err)
{
    json_int_t interval_ms = json_path_integer(entry->detail, "interval_ms");
    const json_t *node = json_path_at(entry->detail, "node");
    if (!entry->node.text[0] || !entry->machine.text[0])
        return error_set(err, -EINVAL, "a heartbeat needs compute.name and instance-id");
    if (interval_ms <= 0 || interval_ms > DAY_MS)
        return error_set(err, -EINVAL, "a heartbeat needs detail.interval_ms, of up to a day");
    if (text_index(status_names, json_path_text(node, "status")) < 0 ||
        !json_is_array(json_path_at(node, "gpus")) ||
        !json_is_array(json_path_at(node, "findings")) ||
        !json_is_array(json_path_at(node, "coverage")))
        return error_set(err, -EINVAL, "a heartbeat's detail.node must be a node of a report");
    return 0;
}

int entry_parse(struct entry *entry, struct span line, int64_t now_ms, struct error *err)
{
    if (span_len(line) > ENTRY_LENGTH_MAX)
        return error_set(err, -E2BIG, "it is longer than %d KiB", ENTRY_LENGTH_MAX / 1024);
    /* jansson accepts a NUL after a number, and the database would cut the line there. */
    if (memchr(line.at, '\0', span_len(line)))
        return error_set(err, -EINVAL, "it has a NUL byte");
    json_error_t why;
    json_t *event = entry->event = json_loadb(line.at, span_len(line), 0, &why);
    if (!json_is_object(event))
        return error_set(err, -EINVAL, "it is not a JSON object%s%s", event ? "" : ": ",
                         event ? "" : why.text);

    entry->detail = json_path_at(event, "detail");
    entry->type = json_path_text(event, "event-type");
    entry->time_ms = event_time_of(event);
    entry->received_ms = now_ms;
    if (!*entry->type)
        return error_set(err, -EINVAL, "it has no event-type");
    if (entry->time_ms == TIME_UNKNOWN)
        return error_set(err, -EINVAL, "it has no datetime in the form of RFC 3339");

    const char *cluster = json_path_text(event, "cluster-name");
    entry->cluster = label_of(*cluster ? cluster : "default");
    entry->is_ours = json_path_equals(event, "component", "sickbay");
    entry->is_heartbeat = entry->is_ours && strcmp(entry->type, "heartbeat") == 0;
    find_node(entry);
    return entry->is_heartbeat ? check_heartbeat(entry, err) : 0;
}

void entry_clear(struct entry *entry)
{
    json_decref(STEAL(entry->event));
}

/* The id is hashed as JSON, so it cannot collide with the text of a whole event. */
struct digest entry_identity(const struct entry *entry)
{
    const json_t *id = json_path_at(entry->event, "id");
    bool has_id = json_string_length(id) || json_is_number(id);
    AUTO_FREE char *text = xcheck(
        json_dumps(has_id ? id : entry->event, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY));
    return digest_of(text);
}
