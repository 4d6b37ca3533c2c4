/* SPDX-License-Identifier: Apache-2.0 */
/* show_clients: prints the verdicts on filesystem clients, as text or as JSON. */
#pragma once

#include <stdio.h>

#include "stalls/clients.h"

/* Prints a table of the worst nodes, and a summary line. */
void show_clients(FILE *out, const struct clients *clients);

/* Writes one node at a time, each on its own line, to keep memory constant. */
void show_clients_json(FILE *out, const struct clients *clients);
