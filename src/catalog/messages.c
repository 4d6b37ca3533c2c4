/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/messages.h"

#include "base/mem.h"

#define ADDRESS "[[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2}(?:\\.[0-7])?"
#define PCI "(?<pci>" ADDRESS ")"
#define PROBE_FAILED "failed with error -?\\d"

/* docs/node.md names the sources that these were checked against. */
// clang-format off
const struct message_row message_rows[] = {
#include "catalog/messages/kernel.def"
#include "catalog/nvidia/messages.def"
#include "catalog/messages/amd.def"
#include "catalog/messages/platform.def"
#include "catalog/messages/storage.def"
#include "catalog/messages/network.def"
#include "catalog/messages/remote.def"
};
// clang-format on

const size_t message_row_count = ARRAY_LEN(message_rows);

const char *const shared_pattern_starts[] = {NVRM_FUNCTION, MLX5, VOLUME, NULL};

/* A frame that starts with "?" is only a leftover value on the stack, so it does not match. */
const char trace_frame[] = "(?:RIP:? +(?:0010:)?|IP: |pc : )?(?:\\[<[[:xdigit:]]+>\\] +)*"
                           "[\\w.]+\\+0x[[:xdigit:]]+/0x[[:xdigit:]]+ "
                           "\\[(?<module>\\w+)(?: [[:xdigit:]]+)?\\](?: \\(P\\))?$";

const char trace_end[] = "</TASK>|-+\\[ (?:end trace|cut here)|NMI backtrace for|RIP: 0033:";

const struct trace_row trace_rows[] = {
    NVIDIA_TRACE_ROWS,
    {RULE_HUNG_TASK, "amdgpu", RULE_MODULE_HUNG, .names_subject = true},
};

const size_t trace_row_count = ARRAY_LEN(trace_rows);

// clang-format off
const char *const ordinary_message_starts[] = {
    NVIDIA_MESSAGE_STARTS, "ACPI: ", "pci ", "pcieport ", "usb ", "nvme nvme", "mlx5_core ",
    "EXT4-fs ", "XFS (", "audit: type=", "IPv6: ", "systemd[1]: ", "Command line: ", "Lustre: ",
    "overlayfs: ", "docker0: ", "cni0: ", "Call Trace:", NULL,
};
// clang-format on
