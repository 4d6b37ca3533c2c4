/* SPDX-License-Identifier: Apache-2.0 */
/* forward: passes the kubelet's single calls to the vendor's device plugin, byte for byte. */
#pragma once

#include <sys/queue.h>

#include "net/grpc.h"

/* Those in flight. Zeroed at first. */
LIST_HEAD(forwards, forward);

void forward_call(struct forwards *forwards, struct grpc_client *vendor, struct grpc_call *call,
                  const char *method, struct span request);

/* Call it once the client and the server are freed. */
void forwards_clear(struct forwards *forwards);
