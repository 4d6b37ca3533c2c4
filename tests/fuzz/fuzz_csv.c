/* SPDX-License-Identifier: Apache-2.0 */
/* Fuzzes the CSV readers: stall episodes, busy hours and an exporter's counters. Episodes that are
 * exported must be readable again. */
#include "fuzz.h"

#include "stalls/episodes.h"
#include "stalls/show_clients.h"
#include "stalls/show_episodes.h"

static void judge(const struct episodes *episodes)
{
    struct stall_input input = {episodes->items, episodes->count, 40, &episodes->busy};
    AUTO(clients_clear) struct clients clients = {0};
    if (clients_judge(&input, &clients, &(struct error){""}) < 0)
        return;
    AUTO(capture_clear) struct capture text = {0}, json = {0};
    show_clients(capture_begin(&text), &clients);
    show_clients_json(capture_begin(&json), &clients);
    assert_printable(capture_text(&text));
    assert_json(capture_text(&json));
}

static void export_and_read(const struct episodes *episodes)
{
    AUTO(capture_clear) struct capture csv = {0};
    show_episode_header(capture_begin(&csv));
    for (size_t i = 0; i < episodes->count; i++)
        show_episode(csv.out, &episodes->items[i]);

    AUTO(episodes_clear) struct episodes again = {0};
    int rc = episodes_read(&again, fuzz_file(capture_text(&csv)), &(struct error){""});
    assert(rc == 0 && again.count == episodes->count);
}

void fuzz(struct span input)
{
    fuzz_lint("counters.csv", input);

    AUTO(episodes_clear) struct episodes episodes = {0};
    const char *path = fuzz_file(input);
    struct error err = {""};
    int rc = episodes_read(&episodes, path, &err);
    assert(rc == 0 || strstr(err.text, path));
    episodes_read_busy(&episodes, path, &err);
    if (rc < 0)
        return;
    episodes_merge(&episodes);
    episodes_assume_lengths(&episodes);
    judge(&episodes);
    export_and_read(&episodes);
}
