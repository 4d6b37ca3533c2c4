/* SPDX-License-Identifier: Apache-2.0 */
/* show_clients: the verdicts on filesystem clients, for people and for programs. */
#pragma once

#include <stdio.h>

#include "stalls/clients.h"

/* A table of the worst nodes, and a line of conclusion. */
void show_clients(FILE *out, const struct clients *clients);

/* Writes one node to a line, so memory does not grow with their number. */
void show_clients_json(FILE *out, const struct clients *clients);
