/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/matcher.h"

#include <assert.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/pattern.h"
#include "base/text.h"
#include "catalog/messages.h"
#include "read/gpu/backend.h"
#include "read/kernel/boots.h"

#define BOOTING_MS (5 * MINUTE_MS)

enum {
    DRIVER_NAME_MAX = 32,
    INTERFACE_NAME_MAX = 24,
    CHAINS = 1024,
    TRACE_LINES_MAX = 100, /* before its first frame in a module */
};

/* A row of the message table. Rows whose `start` has the same key form a chain. */
struct entry {
    const struct message_row *row;
    size_t start_length;
    struct pattern *pattern;  /* compiled on first use, because a check must take under 20 ms */
    struct pattern *combined; /* this row and the rest of its chain, as one expression */
    struct entry *next;
};

struct matcher {
    const struct policy *policy;
    struct entry *entries;
    struct entry *at_start[CHAINS], *after_device[CHAINS];
    bool may_be_error[CHAINS]; /* a vendor's error_starts has this key */
    struct pattern **site_patterns;
    struct pattern *trace_frame, *trace_end; /* compiled when first needed */
};

/* Hashes the first three bytes. Every `start` that begins with a letter has at least three. */
static inline size_t chain_key(struct span text)
{
    const unsigned char *at = (const unsigned char *)text.at;
    if (span_len(text) < 3 || !is_letter(text.at[0]))
        return (unsigned char)span_peek(text, 0);
    return (at[0] * 961U + at[1] * 31U + at[2]) % CHAINS;
}

/* It cannot fail: built-in patterns are tested, and a site's are checked with the settings. */
static struct pattern *compile(const char *expression)
{
    struct pattern *pattern = NULL;
    struct error err;
    pattern_compile(expression, &pattern, &err);
    assert(pattern);
    return pattern;
}

struct matcher *matcher_new(const struct policy *policy)
{
    struct matcher *matcher = xcalloc(1, sizeof *matcher);
    matcher->policy = policy;
    matcher->entries = xcalloc(message_row_count, sizeof *matcher->entries);
    for (size_t i = message_row_count; i-- > 0;) {
        const struct message_row *row = &message_rows[i];
        struct entry **chain = row->flags & (AFTER_DEVICE | AFTER_INTERFACE) ? matcher->after_device
                                                                             : matcher->at_start;
        chain += chain_key(span_of(row->start));
        matcher->entries[i] = (struct entry){row, strlen(row->start), .next = *chain};
        *chain = &matcher->entries[i];
    }

    FOR_EACH_GPU_VENDOR (vendor)
        for (const char *const *start = vendor->error_starts; *start; start++)
            matcher->may_be_error[chain_key(span_of(*start))] = true;

    matcher->site_patterns = xcalloc(policy->pattern_count, sizeof(struct pattern *));
    for (size_t i = 0; i < policy->pattern_count; i++)
        matcher->site_patterns[i] = compile(policy->patterns[i].match);
    return matcher;
}

void matcher_free(struct matcher *matcher)
{
    if (!matcher)
        return;
    for (size_t i = 0; i < message_row_count; i++) {
        pattern_free(matcher->entries[i].pattern);
        pattern_free(matcher->entries[i].combined);
    }
    for (size_t i = 0; i < matcher->policy->pattern_count; i++)
        pattern_free(matcher->site_patterns[i]);
    pattern_free(matcher->trace_frame);
    pattern_free(matcher->trace_end);
    free(matcher->site_patterns);
    free(matcher->entries);
    free(matcher);
}

static enum match observe_message(const struct rule *rule, struct span name, uint64_t count,
                                  struct observation *out)
{
    out->kind = OBSERVED_MESSAGE;
    out->count = count;
    out->message = (struct message_seen){.rule = rule->name};
    text_format(out->message.subject, sizeof out->message.subject, "%s%s%.*s", rule->about,
                span_empty(name) ? "" : "/", SPAN_ARGS(name));
    return MATCH_OBSERVED;
}

enum match match_unread(struct observation *out)
{
    return observe_message(&rules[RULE_LOG_UNREAD], span_of(""), 1, out);
}

/* Whether this is the first ONCE_AT_BOOT line about `name`, and came while the node was booting. */
static bool is_first_since_boot(struct match_memory *memory, struct span name)
{
    uint64_t bit = UINT64_C(1) << span_hash(name) % 64;
    bool is_early = memory->saw_boot && memory->uptime_ms < BOOTING_MS;
    bool is_first = is_early && !(memory->seen_once & bit);
    memory->seen_once |= bit;
    return is_first;
}

/* Whether a PCI device that appears now was attached for a tenant. At boot, the kernel lists every
 * device before it starts any disk, and within a few minutes. */
static bool is_hot_plugged(const struct match_memory *memory)
{
    return (memory->saw_disk && !uptime_is_early(memory->uptime_ms)) ||
           memory->uptime_ms >= BOOTING_MS;
}

/* Handles a row whose effect is a fault, a detail or a recovery. */
static enum match observe_rule(const struct matcher *matcher, const struct entry *entry,
                               struct span name, struct match_memory *memory,
                               struct observation *out)
{
    const struct message_row *row = entry->row;
    const struct rule *rule = &rules[row->rule];
    if ((row->flags & ONCE_AT_BOOT) && is_first_since_boot(memory, name))
        return MATCH_SILENT;
    if (row->flags & OPENS_TRACE) {
        memory->trace_opened_by = row->rule;
        memory->trace_lines_left = TRACE_LINES_MAX;
    }
    if (rule->if_optional && row->effect != MESSAGE_RECOVERY &&
        optional_devices_has(&memory->optional, memory->is_own_log ? matcher->policy->root : NULL,
                             name))
        rule = &rules[rule->if_optional];

    uint64_t count = row->effect == MESSAGE_FAULT, stated = 0;
    if (span_to_number(pattern_group(entry->pattern, "count"), &stated) && stated <= UINT32_MAX)
        count = stated;
    observe_message(rule, name, count, out);
    out->message.recovered = row->effect == MESSAGE_RECOVERY;
    out->message.kept_over_reboot = row->flags & KEPT_OVER_REBOOT;
    out->message.stops_kernel = row->flags & STOPS_KERNEL;
    out->message.gave_up = row->flags & GAVE_UP;
    return MATCH_OBSERVED;
}

/* `pci` and `interface` come from the text before the row's start, and may be empty. */
static enum match observe_row(const struct matcher *matcher, const struct entry *entry,
                              struct pci_address pci, struct span interface,
                              struct match_memory *memory, struct observation *out)
{
    const struct message_row *row = entry->row;
    struct span address = pattern_group(entry->pattern, "pci");
    pci_address_take(&address, &pci);
    if (row->flags & SAVES_SUBJECT) {
        memory->rule = row->rule;
        memory->pci = pci;
    }
    if ((row->flags & USES_SAVED) && memory->rule == row->rule) {
        pci = memory->pci;
        memory->rule = 0;
    } else if ((row->flags & USES_SAVED) && (row->flags & GAVE_UP)) {
        return MATCH_SILENT;
    }
    struct span name =
        pci_address_known(&pci) ? span_of(pci.text) : pattern_group(entry->pattern, "subject");
    if ((row->flags & AFTER_INTERFACE) && !span_empty(interface))
        name = interface;

    out->count = 1;
    switch (row->effect) {
    case MESSAGE_INTRO:
        return MATCH_SILENT;
    case MESSAGE_OPTIONAL:
        optional_devices_set(&memory->optional, name,
                             !(row->flags & HOT_PLUGGED) || is_hot_plugged(memory));
        return MATCH_SILENT;
    case MESSAGE_NEEDED:
        memory->saw_disk = true;
        optional_devices_set(
            &memory->optional, name,
            optional_devices_has(&memory->optional, NULL, pattern_group(entry->pattern, "host")));
        return MATCH_SILENT;
    case MESSAGE_BOOT:
        *memory = (struct match_memory){.saw_boot = true, .is_own_log = memory->is_own_log};
        out->kind = OBSERVED_BOOT;
        return MATCH_OBSERVED;
    case MESSAGE_DRIVER_LOAD:
        out->kind = OBSERVED_DRIVER_LOAD;
        return MATCH_OBSERVED;
    case MESSAGE_GPU_UUID:
        out->kind = OBSERVED_GPU_UUID;
        out->gpu.pci = pci;
        text_copy(out->gpu.uuid, sizeof out->gpu.uuid, pattern_group(entry->pattern, "uuid"));
        return MATCH_OBSERVED;
    default:
        return observe_rule(matcher, entry, name, memory, out);
    }
}

/* Matches a line of a stack trace. Only the first frame that is in a module counts. */
static enum match match_frame(struct matcher *matcher, struct span message,
                              struct match_memory *memory, struct observation *out)
{
    if (!matcher->trace_frame) {
        matcher->trace_frame = compile(trace_frame);
        matcher->trace_end = compile(trace_end);
    }
    message = span_trim(message);
    bool is_frame = pattern_match(matcher->trace_frame, message) > 0;
    bool is_last = is_frame || pattern_match(matcher->trace_end, message) > 0;
    memory->trace_lines_left = is_last ? 0 : memory->trace_lines_left - 1;
    if (!is_frame)
        return MATCH_NONE;

    char module[SUBJECT_SIZE];
    text_copy(module, sizeof module, pattern_group(matcher->trace_frame, "module"));
    for (const struct trace_row *row = trace_rows; row < trace_rows + trace_row_count; row++)
        if (row->opened_by == memory->trace_opened_by && fnmatch(row->module, module, 0) == 0)
            return observe_message(&rules[row->rule], span_of(row->names_subject ? module : ""), 1,
                                   out);
    return MATCH_NONE;
}

static inline bool starts_like(const struct entry *entry, struct span text)
{
    size_t length = entry->start_length;
    return span_len(text) >= length && text.at[length - 1] == entry->row->start[length - 1] &&
           memcmp(text.at, entry->row->start, length) == 0;
}

static inline struct entry *first_like(struct entry *chain, struct span text)
{
    while (chain && !starts_like(chain, text))
        chain = chain->next;
    return chain;
}

/* Writes a pattern with its pci and subject groups made non-capturing, which is faster. */
static void put_ungrouped(FILE *out, struct span rest)
{
    while (!span_empty(rest)) {
        if (span_take(&rest, "(?<pci>") || span_take(&rest, "(?<subject>"))
            fputs("(?:", out);
        else
            fputc(*rest.at++, out);
    }
}

static const char *shared_start(const struct message_row *row)
{
    const char *start;
    for (size_t i = 0; (start = shared_pattern_starts[i]); i++)
        if (span_starts(span_of(row->pattern), start))
            return start;
    return "";
}

static bool begin_alike(const struct message_row *a, const struct message_row *b)
{
    return strcmp(a->start, b->start) == 0 && strcmp(shared_start(a), shared_start(b)) == 0;
}

/* Writes one expression for `first` and all the later rows with the same beginning. */
static void put_alike(FILE *out, const struct entry *first)
{
    const char *shared = shared_start(first->row);
    fprintf(out, "\\Q%s\\E", first->row->start);
    put_ungrouped(out, span_of(shared));
    for (const struct entry *entry = first; entry; entry = entry->next) {
        if (begin_alike(first->row, entry->row)) {
            fputs(entry == first ? "(?:" : "|", out);
            put_ungrouped(out, span_of(entry->row->pattern + strlen(shared)));
        }
    }
    fputc(')', out);
}

static struct pattern *combined_of(struct entry *chain)
{
    if (chain->combined)
        return chain->combined;

    AUTO_FREE char *expression = NULL;
    size_t length = 0;
    FILE *out = xcheck(open_memstream(&expression, &length));
    fputs("(?J)", out);
    for (const struct entry *entry = chain; entry; entry = entry->next) {
        const struct entry *first = chain;
        while (!begin_alike(first->row, entry->row))
            first = first->next;
        if (first != entry)
            continue;
        if (entry != chain)
            fputc('|', out);
        put_alike(out, entry);
    }
    fclose(out);
    return chain->combined = compile(expression);
}

/* Returns the first entry of `chain` that matches and has all of `flags`. */
static struct entry *find_row(struct entry *chain, struct span text, unsigned flags)
{
    chain = first_like(chain, text);
    if (!chain)
        return NULL;

    /* Most lines that start like a row match no row. One combined expression shows that fastest. */
    if (pattern_match(combined_of(chain), text) == 0)
        return NULL;

    for (struct entry *entry = chain; entry; entry = entry->next) {
        if (!starts_like(entry, text) || (entry->row->flags & flags) != flags)
            continue;
        if (!entry->pattern)
            entry->pattern = compile(entry->row->pattern);
        struct span rest = {text.at + entry->start_length, text.end};
        if (pattern_match(entry->pattern, rest) > 0)
            return entry;
    }
    return NULL;
}

/* Takes " eth0:", or a colon alone. */
static bool take_interface(struct span *text, struct span *interface)
{
    const char *at = text->at + (*text->at == ' ');
    struct span name = span_head((struct span){at, text->end}, INTERFACE_NAME_MAX);
    const char *colon = span_empty(name) ? NULL : memchr(at, ':', span_len(name));
    if (!colon || (at == text->at && colon != at))
        return false;
    *interface = (struct span){at, colon};
    text->at = colon + 1;
    span_skip_blanks(text);
    return !span_empty(*text);
}

/* Splits "pcieport 0000:00:03.0: text", or "mlx5_core 0000:2a:00.0 eth0: text". */
static inline bool take_device(struct span *text, struct span *address, struct span *interface)
{
    static const size_t shortest = sizeof "0000:00:03.0" - 1;
    struct span rest = span_head(*text, DRIVER_NAME_MAX);
    span_take_field(&rest, ' ');
    rest.end = text->end;

    size_t wider = span_peek(rest, 4) != ':'; /* Intel VMD numbers its domains from 10000 */
    size_t length = shortest + wider;
    if (span_peek(rest, length - 2) != '.' || span_len(rest) <= length)
        return false;
    *address = (struct span){rest.at, rest.at + length};
    text->at = address->end;
    return take_interface(text, interface);
}

/* By the vendors' parsers of lines that have an error code. */
static inline enum match match_error(const struct matcher *matcher, struct span message,
                                     struct observation *out)
{
    int rc = 0;
    if (matcher->may_be_error[chain_key(message)])
        for (size_t i = 0; i < GPU_VENDOR_COUNT && rc == 0; i++)
            rc = gpu_readers[i]->parse_error(message, out);
    if (rc < 0)
        return match_unread(out);
    return rc ? MATCH_OBSERVED : MATCH_NONE;
}

enum match matcher_match_site(const struct matcher *matcher, struct span message,
                              struct observation *out)
{
    struct observation error;
    if (!matcher->policy->pattern_count || span_empty(message) ||
        match_error(matcher, message, &error) != MATCH_NONE)
        return MATCH_NONE;

    bool gave_up = false;
    for (size_t i = 0; i < matcher->policy->pattern_count; i++) {
        struct pattern *pattern = matcher->site_patterns[i];
        int rc = pattern_match(pattern, message);
        if (rc > 0)
            return observe_message(&matcher->policy->patterns[i].rule,
                                   pattern_group(pattern, "subject"), 1, out);
        gave_up |= rc < 0;
    }
    return gave_up ? match_unread(out) : MATCH_NONE;
}

/* An earlier line reported AMD graphics without an address. The driver's next line has it. */
static void find_display_address(struct span message, struct match_memory *memory)
{
    struct pci_address pci;
    if (span_take(&message, AMDGPU_START) && pci_address_take(&message, &pci)) {
        optional_devices_set(&memory->optional, span_of(pci.text), true);
        memory->rule = 0;
    }
}

enum match matcher_match(struct matcher *matcher, struct span message, struct match_memory *memory,
                         struct observation *out)
{
    if (span_empty(message))
        return MATCH_NONE;
    enum match match = match_error(matcher, message, out);
    if (match != MATCH_NONE)
        return match;

    if (memory->rule == RULE_DISPLAY_FAILED)
        find_display_address(message, memory);
    bool follows_remote_volume = memory->rule == RULE_VOLUME_ERROR;
    if (follows_remote_volume)
        memory->rule = 0;

    struct pci_address pci = {""};
    struct span text = message, address, interface = span_of("");
    const struct entry *entry = find_row(matcher->at_start[chain_key(text)], text, 0);
    if (!entry && take_device(&text, &address, &interface)) {
        entry = find_row(matcher->after_device[chain_key(text)], text, 0);
        if (entry && !pci_address_take(&address, &pci))
            entry = NULL;
    }
    if (entry && follows_remote_volume && entry->row->rule == RULE_DISK_ERROR)
        optional_devices_set(&memory->optional, pattern_group(entry->pattern, "subject"), true);
    if (entry)
        return observe_row(matcher, entry, pci, interface, memory, out);
    return memory->trace_lines_left ? match_frame(matcher, message, memory, out) : MATCH_NONE;
}

bool matcher_ignores(struct matcher *matcher, struct span message)
{
    struct span text = message, address, interface;
    struct observation unused;
    struct entry *chain = matcher->at_start[chain_key(text)];
    if (match_error(matcher, text, &unused) != MATCH_NONE)
        return false;
    if (!(chain && find_row(chain, text, 0)) &&
        !(take_device(&text, &address, &interface) &&
          first_like(matcher->after_device[chain_key(text)], text)) &&
        !matcher->policy->pattern_count)
        return true;

    struct match_memory memory = {0};
    return matcher_match(matcher, message, &memory, &unused) == MATCH_NONE &&
           matcher_match_site(matcher, message, &unused) == MATCH_NONE;
}

bool matcher_finds_cut(struct matcher *matcher, struct span message)
{
    FOR_EACH_GPU_VENDOR (vendor)
        if (gpu_readers[vendor->id]->error_is_cut(message))
            return true;
    struct entry *chain = first_like(matcher->at_start[chain_key(message)], message);
    return chain && pattern_is_partial_match(combined_of(chain), message);
}

bool matcher_finds_quoted(struct matcher *matcher, struct span text)
{
    FOR_EACH_GPU_VENDOR (vendor) {
        if (gpu_readers[vendor->id]->error_is_quoted(text))
            return true;
        for (struct span rest = text; (rest.at = span_find(rest, vendor->log_tag)); rest.at++) {
            const struct entry *entry = find_row(matcher->at_start[chain_key(rest)], rest, 0);
            if (entry && entry->row->effect == MESSAGE_FAULT)
                return true;
        }
    }
    return false;
}

enum match matcher_match_continued(struct matcher *matcher, struct span message,
                                   struct match_memory *memory, struct observation *out)
{
    const struct entry *entry = find_row(matcher->at_start[chain_key(message)], message, CONTINUES);
    return entry ? observe_row(matcher, entry, (struct pci_address){""}, span_of(""), memory, out)
                 : MATCH_NONE;
}
