/* The calls of bench/mpb/results.rs, on the same random inputs. Each rank prints a digest of what each
 * call gave it. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SEEDS = 20, LONGEST = 700, MESSAGES = 6, MOST_RANKS = 16 };
enum { GATHERV, SCATTERV, ALLGATHERV, ALLTOALLV, SCAN, EXSCAN, REDUCE_SCATTER, PROBE, RECV, GROUP, CALLS };
static const char *const names[CALLS] = {"gatherv", "scatterv",       "allgatherv", "alltoallv", "scan",
                                         "exscan",  "reduce_scatter", "probe",      "recv",      "group"};
#define WORD MPI_UINT32_T
#define WORLD MPI_COMM_WORLD

static int me, ranks;
static uint32_t digests[CALLS], input[MOST_RANKS * LONGEST], output[MOST_RANKS * LONGEST];

static uint32_t mix(int seed, int a, int b) {
    uint32_t bits = (uint32_t)(seed * 1000003 + a * 10007 + b + 1);
    for (int round = 0; round < 3; round++) bits = (bits ^ bits >> 15) * 0x9e3779b9u;
    return bits;
}

static int count(int seed, int from, int to) {
    static const uint32_t limits[] = {1, 5, 40, LONGEST};
    uint32_t bits = mix(seed, from, to);
    return (int)((bits >> 8) % limits[bits >> 30]);
}

static void compose(void *in, void *inout, int *len, MPI_Datatype *type) {
    uint32_t *earlier = in, *later = inout;
    (void)type;
    for (int i = 0; i < *len; i++) {
        uint32_t factor = later[i] >> 16 | 1;
        later[i] = ((earlier[i] >> 16 | 1) * factor) << 16 | (((earlier[i] & 0xffff) * factor + later[i]) & 0xffff);
    }
}

/* Takes in the first words of the output, and clears it. */
static void note(int call, int len) {
    for (int i = 0; i < len; i++) digests[call] = (digests[call] ^ output[i]) * 0x01000193u + 1;
    memset(output, 0, sizeof output);
}

/* Returns the sum of the counts. */
static int lay_out(const int *counts, int *starts) {
    int total = 0;
    for (int rank = 0; rank < ranks; total += counts[rank++]) starts[rank] = total;
    return total;
}

static void collectives(int seed, MPI_Op composition) {
    int root = seed % ranks, len = count(seed, 50, 50);
    int counts[MOST_RANKS], sent[MOST_RANKS], received[MOST_RANKS];
    int starts[MOST_RANKS], sent_starts[MOST_RANKS], received_starts[MOST_RANKS];
    for (int rank = 0; rank < ranks; rank++) {
        counts[rank] = count(seed, rank, root);
        sent[rank] = count(seed, me, rank);
        received[rank] = count(seed, rank, me);
    }
    int mine = counts[me], total = lay_out(counts, starts), arriving = lay_out(received, received_starts);
    lay_out(sent, sent_starts);

    MPI_Gatherv(input, mine, WORD, output, counts, starts, WORD, root, WORLD);
    note(GATHERV, total);
    MPI_Scatterv(input, counts, starts, WORD, output, mine, WORD, root, WORLD);
    note(SCATTERV, mine);
    MPI_Allgatherv(input, mine, WORD, output, counts, starts, WORD, WORLD);
    note(ALLGATHERV, total);
    MPI_Alltoallv(input, sent, sent_starts, WORD, output, received, received_starts, WORD, WORLD);
    note(ALLTOALLV, arriving);
    MPI_Scan(input, output, len, WORD, MPI_SUM, WORLD);
    note(SCAN, len);
    MPI_Scan(input, output, len, WORD, composition, WORLD);
    note(SCAN, len);
    MPI_Exscan(input, output, len, WORD, composition, WORLD);
    /* MPI leaves it undefined, and mpb as it was. */
    if (me == 0) memset(output, 0, sizeof output);
    note(EXSCAN, len);
    MPI_Reduce_scatter(input, output, counts, WORD, MPI_SUM, WORLD);
    note(REDUCE_SCATTER, mine);
    MPI_Reduce_scatter(input, output, counts, WORD, composition, WORLD);
    note(REDUCE_SCATTER, mine);
}

static void messages(int seed) {
    int previous = (me + ranks - 1) % ranks, len, place, size;
    MPI_Request requests[MESSAGES];
    MPI_Status status;
    for (int n = 0; n < MESSAGES; n++) {
        len = count(seed, me, n) - n;
        MPI_Isend(input + n, len < 0 ? 0 : len, WORD, (me + 1) % ranks, (int)(mix(seed, me, n) % 3), WORLD, &requests[n]);
    }
    for (int n = MESSAGES - 1; n >= 0; n--) {
        int from = n % 2 == 0 ? MPI_ANY_SOURCE : previous, tag = (int)(mix(seed, previous, n) % 3);
        MPI_Probe(from, tag, WORLD, &status);
        MPI_Get_count(&status, WORD, &len);
        output[0] = (uint32_t)status.MPI_SOURCE, output[1] = (uint32_t)len;
        note(PROBE, 2);
        MPI_Recv(output, LONGEST, WORD, from, tag, WORLD, &status);
        MPI_Get_count(&status, WORD, &len);
        note(RECV, len);
    }
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);

    uint32_t choice = mix(seed, 200, me);
    MPI_Comm group;
    MPI_Comm_split(WORLD, (int)(choice >> 31), (int)(choice >> 8 & 3), &group);
    MPI_Comm_rank(group, &place);
    MPI_Comm_size(group, &size);
    MPI_Sendrecv(input, 1, WORD, (place + 1) % size, 0, output + 1, 1, WORD, MPI_ANY_SOURCE, 0, group, &status);
    output[0] = (uint32_t)status.MPI_SOURCE;
    note(GROUP, 2);
    MPI_Comm_free(&group);
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
    MPI_Op composition;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &ranks);
    if (ranks > MOST_RANKS) MPI_Abort(WORLD, 2);
    MPI_Op_create(compose, 0, &composition);
    for (int seed = 0; seed < SEEDS; seed++) {
        for (int i = 0; i < ranks * LONGEST; i++) input[i] = mix(seed, 100 + me, i);
        collectives(seed, composition);
        messages(seed);
    }
    for (int call = 0; call < CALLS; call++) printf("%s %d %08x\n", names[call], me, (unsigned)digests[call]);
    return MPI_Finalize();
}
