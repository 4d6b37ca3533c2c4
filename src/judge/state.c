/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/state.h"

#include <stdlib.h>

#include "base/text.h"

const char *const ending_names[] = {"boot",    "driver-load", "gpu-reset", "recovery",    "probe",
                                    "quiet",   "settings",    "cleared",   "driver-work", "unseen",
                                    "reading", "withdrawn",   NULL};

struct node_state *node_state_new(const char *name)
{
    struct node_state *state = xcalloc(1, sizeof *state);
    state->name = xstrdup(name);
    state->boot = BOOT_FIRST;
    return state;
}

static void fault_free(struct fault *fault)
{
    fault_clear_evidence(fault);
    free(fault);
}

void node_state_free(struct node_state *state)
{
    if (!state)
        return;
    for (size_t i = 0; i < state->fault_count; i++)
        fault_free(state->faults[i]);
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        free(state->sources[i].detail);
    free(state->watch.silences);
    free(state->faults);
    free(state->trends);
    free(state->baselines);
    free(state->gpus);
    free(state->name);
    free(state);
}

struct fault_key fault_key_make(const char *rule, const char *subject, uint32_t code)
{
    struct fault_key key = {.code = code};
    text_copy(key.rule, sizeof key.rule, span_of(rule));
    text_clean(key.subject, sizeof key.subject, span_of(subject));
    return key;
}

struct fault_key fault_key_at(enum rule_id rule, const struct pci_address *pci, uint32_t code)
{
    struct fault_key key = fault_key_make(rules[rule].name, rules[rule].about, code);
    if (pci && pci_address_known(pci))
        text_append(key.subject, sizeof key.subject, "/%s", pci->text);
    return key;
}

const char *fault_key_gpu(const struct fault_key *key)
{
    struct span subject = span_of(key->subject);
    return span_take(&subject, "gpu/") ? subject.at : NULL;
}

bool fault_is_about_driver(const struct fault_key *key)
{
    return strcmp(key->subject, rules[RULE_DRIVER_MISMATCH].about) == 0;
}

bool fault_is_about_gpus(const struct fault_key *key)
{
    return fault_key_gpu(key) || strcmp(key->subject, rules[RULE_GPU_LOST].about) == 0 ||
           fault_is_about_driver(key);
}

struct finding_id fault_key_id(const struct fault_key *key)
{
    struct finding_id id;
    text_format(id.text, sizeof id.text, "%s%s", key->drill ? "drill:" : "", key->rule);
    if (key->code)
        text_append(id.text, sizeof id.text, ".%u", key->code);
    text_append(id.text, sizeof id.text, "@%s", key->subject);
    return id;
}

bool fault_key_matches(const struct fault_key *key, const char *target)
{
    struct finding_id id = fault_key_id(key);
    struct span rest = span_of(id.text);
    return strcmp(target, key->rule) == 0 || strcmp(target, key->subject) == 0 ||
           strcmp(target, id.text) == 0 || span_equals(span_take_field(&rest, '@'), target);
}

int fault_key_compare(const struct fault_key *a, const struct fault_key *b)
{
    int order = strcmp(a->subject, b->subject);
    if (order == 0)
        order = strcmp(a->rule, b->rule);
    if (order == 0)
        order = (a->code > b->code) - (a->code < b->code);
    return order ? order : a->drill - b->drill;
}

/* Returns the index of the first fault whose key is not below `key`. */
static size_t position_of(const struct node_state *state, const struct fault_key *key)
{
    size_t low = 0, high = state->fault_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (fault_key_compare(&state->faults[middle]->key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct fault *node_state_find(const struct node_state *state, const struct fault_key *key)
{
    size_t at = position_of(state, key);
    bool found = at < state->fault_count && fault_key_compare(&state->faults[at]->key, key) == 0;
    return found ? state->faults[at] : NULL;
}

struct fault *node_state_find_active(const struct node_state *state, enum rule_id rule)
{
    struct fault_key key = fault_key_make(rules[rule].name, rules[rule].about, 0);
    struct fault *fault = node_state_find(state, &key);
    return fault && fault->state == FINDING_ACTIVE ? fault : NULL;
}

struct fault *node_state_find_finding(const struct node_state *state, const struct finding *finding)
{
    struct fault_key key = fault_key_make(finding->rule, finding->subject, finding->code);
    key.drill = finding->drill;
    return node_state_find(state, &key);
}

static void drop_all_but_unhealthy(struct node_state *state)
{
    size_t kept = 0;
    for (size_t i = 0; i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        if (fault_is_unhealthy(fault)) {
            state->faults[kept++] = fault;
        } else {
            state->left_out += fault->count;
            fault_free(fault);
        }
    }
    state->saturated = kept == state->fault_count;
    state->fault_count = kept;
}

struct fault *node_state_add(struct node_state *state, const struct fault_key *key,
                             bool is_unhealthy)
{
    if (state->fault_count == FAULTS_MAX && is_unhealthy && !state->saturated)
        drop_all_but_unhealthy(state);
    if (state->fault_count == FAULTS_MAX) {
        state->left_out++;
        return NULL;
    }

    struct fault *fault = xcalloc(1, sizeof *fault);
    fault->key = *key;
    size_t at = position_of(state, key), size = sizeof(struct fault *);
    state->faults = xgrow(state->faults, state->fault_count, size);
    memmove(&state->faults[at + 1], &state->faults[at], (state->fault_count++ - at) * size);
    state->faults[at] = fault;
    return fault;
}

void node_state_remove(struct node_state *state, struct fault *fault)
{
    size_t at = position_of(state, &fault->key);
    memmove(&state->faults[at], &state->faults[at + 1],
            (--state->fault_count - at) * sizeof(struct fault *));
    fault_free(fault);
}

void watch_add_silence(struct watch *watch, const struct silence *silence)
{
    size_t at = 0;
    while (at < watch->silence_count && strcmp(watch->silences[at].target, silence->target) != 0)
        at++;
    if (at == SILENCES_MAX)
        return;
    if (at == watch->silence_count)
        watch->silences = xgrow(watch->silences, watch->silence_count++, sizeof *silence);
    watch->silences[at] = *silence;
}

struct trend *node_state_add_trend(struct node_state *state, struct trend trend)
{
    if (state->trend_count == TRENDS_MAX)
        return NULL;
    state->trends = xgrow(state->trends, state->trend_count, sizeof trend);
    state->trends[state->trend_count] = trend;
    return &state->trends[state->trend_count++];
}

struct baseline *node_state_add_baseline(struct node_state *state)
{
    if (state->baseline_count == BASELINES_MAX)
        return NULL;
    state->baselines = xgrow(state->baselines, state->baseline_count, sizeof *state->baselines);
    return memset(&state->baselines[state->baseline_count++], 0, sizeof *state->baselines);
}

struct subject gpu_subject(const struct gpu_state *gpu)
{
    struct subject subject;
    text_format(subject.text, sizeof subject.text, "gpu/%s", gpu->pci.text);
    return subject;
}

struct gpu_state *node_state_find_gpu(const struct node_state *state, const char *pci)
{
    for (size_t i = 0; i < state->gpu_count; i++)
        if (strcmp(state->gpus[i].pci.text, pci) == 0)
            return &state->gpus[i];
    return NULL;
}

struct gpu_state *fault_gpu(const struct node_state *state, const struct fault *fault)
{
    const char *pci = fault_key_gpu(&fault->key);
    return pci ? node_state_find_gpu(state, pci) : NULL;
}

struct gpu_state *node_state_gpu(struct node_state *state, const char *pci)
{
    struct gpu_state *gpu = node_state_find_gpu(state, pci);
    if (gpu || state->gpu_count == GPUS_MAX)
        return gpu;

    state->gpus = xgrow(state->gpus, state->gpu_count, sizeof *gpu);
    gpu = &state->gpus[state->gpu_count++];
    for (; gpu > state->gpus && strcmp(gpu[-1].pci.text, pci) > 0; gpu--)
        gpu[0] = gpu[-1];
    *gpu = (struct gpu_state){.presence = GPU_LOGGED};
    text_copy(gpu->pci.text, sizeof gpu->pci.text, span_of(pci));
    return gpu;
}

void gpu_set_uuid(struct gpu_state *gpu, const char *uuid)
{
    if (strcmp(gpu->uuid, uuid) != 0)
        gpu->serial[0] = '\0';
    text_clean(gpu->uuid, sizeof gpu->uuid, span_of(uuid));
}

static char *clean_copy(struct span text)
{
    char printable[EVIDENCE_SIZE];
    text_clean(printable, sizeof printable, text);
    return xstrdup(printable);
}

void node_state_set_coverage(struct node_state *state, enum source source,
                             enum coverage_state coverage, struct span detail)
{
    struct source_state *source_state = &state->sources[source];
    free(source_state->detail);
    source_state->detail = span_empty(detail) ? NULL : clean_copy(detail);
    source_state->state = coverage;
}

void fault_add_evidence(struct fault *fault, struct span line)
{
    if (fault->evidence[EVIDENCE_LINES - 1] || span_empty(line))
        return;

    char *printable = clean_copy(line);
    char **slot = fault->evidence;
    while (*slot && strcmp(*slot, printable) != 0)
        slot++;
    free(*slot);
    *slot = printable;
}

void fault_clear_evidence(struct fault *fault)
{
    for (size_t i = 0; i < EVIDENCE_LINES; i++)
        free(STEAL(fault->evidence[i]));
}
