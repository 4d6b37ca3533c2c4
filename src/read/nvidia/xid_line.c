/* SPDX-License-Identifier: Apache-2.0 */
/* Parses Xid and SXid messages, in the formats of every driver since 2012. The driver prints a
 * process's name after the code, without quotes. So each text that we search for after the code is
 * longer than a name can be, or is the last match in the line. */
#include <errno.h>

#include "base/mem.h"
#include "catalog/nvidia/xid.h"
#include "read/nvidia/reader.h"

static bool is_start_of_address(struct span text)
{
    uint32_t ignored = 0;
    while (span_take_hex(&text, &ignored) || span_take(&text, ":") || span_take(&text, "."))
        continue;
    return span_empty(text);
}

/* "PCI:0000:3b:00 GPU-I:01): 79, " */
static int take_address_and_code(struct span *text, struct pci_address *pci, uint32_t *code)
{
    span_take(text, "PCI:");
    if (!pci_address_take(text, pci))
        return is_start_of_address(*text) ? -EBADMSG : 0;

    uint64_t number = 0;
    if (!span_take_through(text, "):"))
        return -EBADMSG;
    span_skip_blanks(text);
    if (!span_take_number(text, &number) || number > ERROR_CODE_MAX ||
        !(span_empty(*text) || span_take(text, ",")))
        return -EBADMSG;
    span_skip_blanks(text);
    *code = (uint32_t)number;
    return 1;
}

/* Parses the words in "0x1, 0x2)" or "0x1 0x2)". A last word that may be cut short is dropped. */
static void take_words(struct span text, struct gpu_error_seen *xid)
{
    while (xid->word_count < ARRAY_LEN(xid->words) && span_take(&text, "0x")) {
        const char *digits = text.at;
        if (!span_take_hex(&text, &xid->words[xid->word_count]) ||
            (span_empty(text) && text.at - digits < 8))
            return;
        xid->word_count++;
        span_take(&text, ",");
        span_skip_blanks(&text);
    }
}

/* The words are seven registers for Xid 74, intrInfo and errorStatus for 144 to 150, and the old
 * and new action for 154. */
static void take_details(struct span text, struct gpu_error_seen *xid)
{
    uint64_t link = 0;

    if (span_take_through(&text, "GPU recovery action changed from 0x")) {
        if (span_take_hex(&text, &xid->words[0]) && span_take_through(&text, " to 0x") &&
            span_take_hex(&text, &xid->words[1]))
            xid->word_count = 2;
    } else if (span_take_through(&text, "error detected on link ")) {
        if (span_take_number(&text, &link) && span_take_through(&text, "("))
            take_words(text, xid);
        xid->link = (uint32_t)link;
    } else {
        const char *words = NULL;
        while (span_take_through(&text, "(0x"))
            words = text.at - strlen("0x");
        if (words)
            take_words((struct span){words, text.end}, xid);
    }
}

/* The driver puts this text at the end of the line, so a process's name cannot imitate it. */
static uint32_t named_cause(struct span text)
{
    uint64_t cause = 0;
    bool is_named = span_take_through(&text, " caused by previous Xid ") &&
                    span_take_number(&text, &cause) && span_empty(span_trim(text));
    return is_named && cause <= ERROR_CODE_MAX ? (uint32_t)cause : 0;
}

static int parse_xid(struct span message, struct gpu_error_seen *out)
{
    if (!span_take(&message, XID_START))
        return span_equals(message, XID_WORDS) ? -EBADMSG : 0; /* a mail program broke the line */
    struct gpu_error_seen xid = {.vendor = GPU_NVIDIA};
    int rc = take_address_and_code(&message, &xid.pci, &xid.code);
    if (rc <= 0)
        return rc;

    uint64_t pid = 0;
    if (span_take(&message, "pid=") && span_take_number(&message, &pid))
        xid.pid = (uint32_t)pid;
    take_details(message, &xid);
    if (xid.code == XID_TEARDOWN)
        xid.cause = named_cause(message);
    *out = xid;
    return 1;
}

static int parse_sxid(struct span message, struct switch_error_seen *out, bool *is_register_dump)
{
    uint64_t device = 0;
    if (!span_take(&message, SXID_START))
        return 0;
    span_take_number(&message, &device);
    if (!span_take(&message, ": SXid ("))
        return 0;

    struct switch_error_seen sxid = {.vendor = GPU_NVIDIA};
    int rc = take_address_and_code(&message, &sxid.pci, &sxid.code);
    if (rc <= 0)
        return rc;
    if (span_starts(message, "Fatal"))
        sxid.wording = SAYS_FATAL;
    if (span_starts(message, "Non-fatal"))
        sxid.wording = SAYS_NON_FATAL;
    *is_register_dump = span_starts(message, "Severity ") || span_starts(message, "Data {");
    *out = sxid;
    return 1;
}

int xid_line_parse(struct span message, struct observation *out)
{
    bool is_register_dump = false;
    out->kind = OBSERVED_GPU_ERROR;
    int rc = parse_xid(message, &out->error);
    if (rc == 0) {
        out->kind = OBSERVED_SWITCH_ERROR;
        rc = parse_sxid(message, &out->switch_error, &is_register_dump);
    }
    out->count = !is_register_dump;
    return rc;
}

bool xid_line_is_cut(struct span message)
{
    if (span_starts(message, XID_START) || span_starts(message, SXID_START))
        return span_find(message, "Xid (") && !span_find(message, ",");
    return span_starts(message, "NVRM") && span_len(message) < strlen(XID_START) &&
           memcmp(message.at, XID_START, span_len(message)) == 0;
}

bool xid_line_is_quoted(struct span text)
{
    struct pci_address pci;
    while (span_take_through(&text, "Xid (")) {
        span_take(&text, "PCI:");
        if (pci_address_take(&text, &pci))
            return true;
    }
    return false;
}
