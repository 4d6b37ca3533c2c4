/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/node_marks.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "base/text.h"
#include "judge/budget/mark_import.h"
#include "k8s/names.h"

enum {
    MARKS_MAX = 2 * GPUS_MAX,
    LABEL_VALUE_SIZE = 64,
};

static const char *const fixed_labels[] = {LABEL_POOL,     LABEL_MARK,   LABEL_RULE,  LABEL_SUBJECT,
                                           LABEL_ATTEMPTS, LABEL_REPAIR, LABEL_DRILL, NULL};

bool parse_inferred_label(const char *label, char rule[RULE_NAME_SIZE])
{
    struct span rest = span_of(label);
    const char *suffix = strrchr(label, '.');
    if (!span_take(&rest, KEY_PREFIX) || !suffix || strcmp(suffix, LABEL_INFERRED_SUFFIX) != 0)
        return false;
    text_copy(rule, RULE_NAME_SIZE, (struct span){rest.at, suffix});
    return true;
}

static char *inferred_label(const char *rule)
{
    return xasprintf(KEY_PREFIX "%s" LABEL_INFERRED_SUFFIX, rule);
}

bool node_has_inferred_label(const json_t *node, const char *rule)
{
    AUTO_FREE char *label = inferred_label(rule);
    return json_path_at(node, "metadata", "labels", label) != NULL;
}

/* A label's value has at most 63 characters, from a small set. ANNOTATION_MARKS has the exact
 * text. */
static void set_label(json_t *labels, const char *key, const char *text)
{
    char value[LABEL_VALUE_SIZE], *end = value;
    for (; *text && end < value + sizeof value - 1; text++) {
        if (is_letter(*text) || is_digit(*text))
            *end++ = *text;
        else if (end > value)
            *end++ = *text == '.' || *text == '/' ? '.' : '-';
    }
    while (end > value && !isalnum((unsigned char)end[-1]))
        end--;
    json_object_set_new(labels, key, json_stringn(value, (size_t)(end - value)));
}

static void set_inferred_labels(json_t *labels, const char *rule)
{
    AUTO_FREE char *label = inferred_label(rule);
    set_label(labels, label, "true");
    set_label(labels, LABEL_MARK, certainty_name(false));
}

static void set_mark_labels(json_t *labels, const struct mark *mark)
{
    char attempts[16];
    text_format(attempts, sizeof attempts, "%u", mark->attempts);
    set_label(labels, LABEL_RULE, mark->rule);
    set_label(labels, LABEL_SUBJECT, mark->subject);
    set_label(labels, LABEL_ATTEMPTS, attempts);
    if (mark->phase)
        set_label(labels, LABEL_REPAIR, repair_phase_names[mark->phase]);
    if (mark->drill[0])
        set_label(labels, LABEL_DRILL, "true");
    else if (mark->certain)
        set_label(labels, LABEL_MARK, certainty_name(true));
}

struct node_marks node_marks_make(const struct node_state *state, const char *boot_id,
                                  const char *pool, const char *pending)
{
    struct node_marks marks = {json_pack("{ss}", LABEL_POOL, pool)};
    size_t count = 0, length = 0;
    AUTO_FREE const struct fault **faults = mark_import_list(state, "", &count);

    FILE *stream = count ? xcheck(open_memstream(&marks.marks, &length)) : NULL;
    for (size_t i = 0; i < count; i++) {
        struct mark mark = mark_import_make(state, faults[i], boot_id);
        if (i == 0)
            set_mark_labels(marks.labels, &mark);
        if (i < MARKS_MAX)
            fprintf(stream, "%s%s", i ? "\n" : "", mark_format(&mark).text);
        if (mark.approval == APPROVAL_GRANTED)
            set_inferred_labels(marks.labels, mark.rule);
    }
    if (stream)
        fclose(stream);
    if (*pending)
        set_inferred_labels(marks.labels, pending);
    return marks;
}

void node_marks_clear(struct node_marks *marks)
{
    json_decref(marks->labels);
    free(marks->marks);
    free(marks->evict);
    free(marks->evict_also);
}

static bool is_sickbay_taint(const json_t *taint)
{
    return json_path_equals(taint, "value", TAINT_VALUE) &&
           json_path_equals(taint, "effect", TAINT_EFFECT);
}

/* Returns the key of the GPU operator's label that starts and stops the device plugin. */
static const char *plugin_label(const json_t *labels)
{
    FOR_EACH_GPU_VENDOR (vendor)
        if (json_object_get(labels, vendor->plugin_label))
            return vendor->plugin_label;
    return gpu_vendors[0]->plugin_label;
}

const char *node_plugin_label(const json_t *node)
{
    const json_t *labels = json_path_at(node, "metadata", "labels");
    return json_path_text(labels, plugin_label(labels));
}

unsigned node_restrictions(const json_t *node)
{
    const json_t *taints = json_path_at(node, "spec", "taints");
    const json_t *annotations = json_path_at(node, "metadata", "annotations");
    unsigned restrictions = 0;
    for (size_t i = 0; i < json_array_size(taints); i++)
        restrictions |= is_sickbay_taint(json_array_get(taints, i)) ? HAS_TAINT : 0;
    if (json_path_at(annotations, ANNOTATION_CORDONED) &&
        json_is_true(json_path_at(node, "spec", "unschedulable")))
        restrictions |= HAS_CORDON;
    if (json_path_at(annotations, ANNOTATION_PLUGIN_STOPPED) &&
        strcmp(node_plugin_label(node), "false") == 0)
        restrictions |= HAS_PLUGIN_STOPPED;
    return restrictions;
}

struct fault_key node_cause(const json_t *node)
{
    return mark_import_first_key(
        span_of(json_path_text(node, "metadata", "annotations", ANNOTATION_MARKS)));
}

/* One map of the Node, such as its labels, and the part of the patch that changes it. */
struct edit {
    json_t *was, *patch;
};

/* NULL removes the key. */
static void put(struct edit edit, const char *key, const char *value)
{
    const char *was = json_string_value(json_object_get(edit.was, key));
    if (was && value ? strcmp(was, value) != 0 : was != value)
        json_object_set_new(edit.patch, key, value ? json_string(value) : json_null());
}

/* Removes only labels that sickbay writes. An administrator may use the same prefix. */
static void edit_labels(struct edit labels, json_t *wanted)
{
    const char *key;
    const json_t *value;
    char rule[RULE_NAME_SIZE];
    json_object_foreach (labels.was, key, value)
        if ((text_index(fixed_labels, key) >= 0 || parse_inferred_label(key, rule)) &&
            !json_object_get(wanted, key))
            put(labels, key, NULL);
    json_object_foreach (wanted, key, value)
        put(labels, key, json_string_value(value));
}

/* A patch cannot merge taints, so it contains the whole list. */
static void edit_taints(struct edit spec, const char *key)
{
    const json_t *taints = json_object_get(spec.was, "taints");
    json_auto_t *kept = json_array();
    bool present = false;

    for (size_t i = 0; i < json_array_size(taints); i++) {
        json_t *taint = json_array_get(taints, i);
        bool is_wanted = key && json_path_equals(taint, "key", key) &&
                         json_path_equals(taint, "effect", TAINT_EFFECT);
        present |= is_wanted;
        if (is_wanted || !is_sickbay_taint(taint))
            json_array_append_new(kept, json_deep_copy(taint));
    }
    if (key && !present)
        json_array_append_new(kept, json_pack("{ss ss ss}", "key", key, "value", TAINT_VALUE,
                                              "effect", TAINT_EFFECT));
    if ((key && !present) || json_array_size(kept) != json_array_size(taints))
        json_object_set(spec.patch, "taints", kept);
}

/* Names the first of `marks`. NULL removes the reason. */
static void edit_slinky_reason(struct edit annotations, const char *marks)
{
    const char *was = json_string_value(json_object_get(annotations.was, ANNOTATION_SLINKY_REASON));
    if (was && !span_starts(span_of(was), SLINKY_REASON_PREFIX))
        return;
    struct fault_key cause = mark_import_first_key(span_of(marks ? marks : ""));
    AUTO_FREE char *reason = xasprintf(SLINKY_REASON_PREFIX "%s", fault_key_id(&cause).text);
    put(annotations, ANNOTATION_SLINKY_REASON, marks ? reason : NULL);
}

/* The annotation records that sickbay set the cordon. A cordon that was already set is left
 * alone. */
static void edit_cordon(struct edit spec, struct edit annotations, const struct node_marks *marks,
                        bool set_by_sickbay)
{
    bool cordoned = json_is_true(json_object_get(spec.was, "unschedulable"));
    bool wanted = marks->cordon, is_ours = wanted && (set_by_sickbay || !cordoned);
    if (wanted ? !cordoned : set_by_sickbay)
        json_object_set_new(spec.patch, "unschedulable", wanted ? json_true() : json_null());
    put(annotations, ANNOTATION_CORDONED, is_ours ? "true" : NULL);
    edit_slinky_reason(annotations, is_ours && marks->slinky_reason ? marks->marks : NULL);
}

/* Stops the plugin only if its label is "true". Any other value was set by somebody else, and a
 * missing label means that there is no GPU Operator. */
static void edit_plugin(struct edit labels, struct edit annotations, bool stop, bool set_by_sickbay)
{
    const char *label = plugin_label(labels.was);
    bool stops = stop && (set_by_sickbay || json_path_equals(labels.was, label, "true"));
    if (stops || set_by_sickbay)
        put(labels, label, stops ? "false" : "true");
    put(annotations, ANNOTATION_PLUGIN_STOPPED, stops ? "true" : NULL);
}

json_t *node_marks_patch(const struct node_marks *marks, const json_t *node)
{
    struct edit labels = {json_path_at(node, "metadata", "labels"), json_object()};
    struct edit annotations = {json_path_at(node, "metadata", "annotations"), json_object()};
    struct edit spec = {json_path_at(node, "spec"), json_object()};
    unsigned set_by_sickbay = node_restrictions(node);

    edit_labels(labels, marks->labels);
    put(annotations, ANNOTATION_MARKS, marks->marks);
    put(annotations, ANNOTATION_EVICT, marks->evict);
    put(annotations, ANNOTATION_EVICT_ALSO, marks->evict_also);
    edit_taints(spec, marks->taint_key);
    edit_cordon(spec, annotations, marks, set_by_sickbay & HAS_CORDON);
    if (marks->plugin != PLUGIN_LEAVE)
        edit_plugin(labels, annotations, marks->plugin == PLUGIN_STOP,
                    set_by_sickbay & HAS_PLUGIN_STOPPED);

    bool changes = json_object_size(labels.patch) || json_object_size(annotations.patch) ||
                   json_object_size(spec.patch);
    json_auto_t *patch =
        json_pack("{s{ss so so} so}", "metadata", "resourceVersion",
                  json_path_text(node, "metadata", "resourceVersion"), "labels", labels.patch,
                  "annotations", annotations.patch, "spec", spec.patch);
    return changes ? STEAL(patch) : NULL;
}
