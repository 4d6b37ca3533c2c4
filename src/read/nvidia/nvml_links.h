/* SPDX-License-Identifier: Apache-2.0 */
/* nvml_links: in a probe's child, reads a GPU's NVLinks, their fabric, and the MIG mode, which
 * turns them off. Nothing here fails the probe: the judge decides whether a failed call matters. */
#pragma once

#include "read/nvidia/nvml_session.h"

void nvml_session_read_links(struct nvml_session *session, struct driver_gpu *gpu);
