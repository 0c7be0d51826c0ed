#include "checks.h"

#define MAX_RANKS 4
#define LONG 100000
#define ROUNDS 10

/* One rank's own memory. */
typedef struct {
    mpb_endpoint *ep;
    uint32_t me, ranks, next, previous;
    MPB_STORAGE(lane, MPB_LANE_SIZE(MAX_RANKS));
    MPB_STORAGE(halves[2], MPB_HALF_SIZE);
    mpb_calls *calls;
    /* Handlers write these. */
    uint32_t heard, discarded;
    uint8_t bytes[LONG];
} rank_state;

static rank_state states[MAX_RANKS];

static uint32_t load(uint32_t *word) {
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static void increment(uint32_t *word) {
    __atomic_store_n(word, load(word) + 1, __ATOMIC_RELEASE);
}

static void messages(rank_state *s) {
    mpb_envelope got;
    uint32_t number = 0;
    EXPECT(mpb_try_recv(s->ep, MPB_ANY, 0, &number, sizeof number, &got), MPB_WOULD_BLOCK);
    EXPECT(mpb_recv_within(s->ep, s->next, 0, &number, sizeof number, 0, SECOND / 100), MPB_TIMED_OUT);
    OK(mpb_barrier(s->ep, MPB_FOREVER));

    OK(mpb_try_send(s->ep, s->next, 0, 7, &s->me, sizeof s->me));
    EXPECT(mpb_recv(s->ep, MPB_ANY, 0, &number, 1, &got), MPB_BUFFER_TOO_SMALL);
    CHECK(got.from == s->previous && got.len == sizeof number);
    OK(mpb_try_recv(s->ep, MPB_ANY, 0, &number, sizeof number, &got));
    CHECK(number == s->previous && got.from == s->previous && got.tag == 7);

    if (s->me == 0) {
        for (uint32_t at = 0; at < LONG; at++) s->bytes[at] = at % 251;
        EXPECT(mpb_try_send(s->ep, 1, 1, 0, s->bytes, LONG), MPB_TOO_LARGE);
        OK(mpb_send(s->ep, 1, 1, 0, s->bytes, LONG));
        OK(mpb_send_within(s->ep, 1, 1, 9, 0, 0, 60 * SECOND));
    } else if (s->me == 1) {
        OK(mpb_recv(s->ep, 0, 1, s->bytes, LONG, &got));
        for (uint32_t at = 0; at < LONG; at++) CHECK(s->bytes[at] == at % 251);
        OK(mpb_recv(s->ep, 0, 1, 0, 0, &got));
        CHECK(got.tag == 9 && got.len == 0);
    }
}

static void mistakes(rank_state *s) {
    char *text = (char *)s->bytes;
    mpb_sender *sender;
    EXPECT(mpb_send(0, 0, 0, 0, "", 1), MPB_NULL);
    EXPECT(mpb_send(s->ep, 0, 0, 0, 0, 1), MPB_NULL);
    EXPECT(mpb_send(s->ep, 0, 0, 0, "", SIZE_MAX), MPB_TOO_LARGE);
    EXPECT(mpb_send(s->ep, 256, 0, 0, "", 1), MPB_NO_SUCH_RANK);
    EXPECT(mpb_send(s->ep, 0, 8, 0, "", 1), MPB_NO_SUCH_LANE);
    EXPECT(mpb_broadcast(s->ep, 99, text, 1, 0), MPB_NO_SUCH_RANK);
    EXPECT(mpb_recv(s->ep, 99, 0, text, 1, 0), MPB_NO_SUCH_RANK);
    OK(mpb_last_error(s->ep, text, sizeof "there is no rank 99"));
    CHECK(is_text(text, "there is no rank 99"));
    EXPECT(mpb_take_sender(s->ep, 0, 0, s->lane, 16, &sender), MPB_STORAGE_TOO_SMALL);
    EXPECT(mpb_take_sender(s->ep, 0, 0, (char *)s->lane + 4, MPB_HALF_SIZE, &sender), MPB_MISALIGNED);
    EXPECT(mpb_take_sender(s->ep, 0, 0, s->lane, MPB_HALF_SIZE, 0), MPB_NULL);
    EXPECT(mpb_sender_try_send((mpb_sender *)s->halves[1], 0, "", 1), MPB_BAD_HANDLE);
    EXPECT(mpb_calls_poll(0), MPB_NULL);
    EXPECT(mpb_allreduce(s->ep, s->lane, s->lane, 1, MPB_U64, MPB_SUM, 0), MPB_INVALID);
    EXPECT(mpb_allreduce(s->ep, s->lane, s->halves, 1, MPB_I32, MPB_OR, 0), MPB_INVALID);
    CHECK(is_text(mpb_status_text(-1), "no such status"));
}

static void halves(rank_state *s) {
    mpb_sender *sender;
    mpb_receiver *receiver;
    uint32_t number;
    OK(mpb_take_sender(s->ep, s->next, 1, s->halves[0], MPB_HALF_SIZE, &sender));
    OK(mpb_take_receiver(s->ep, s->previous, 1, s->halves[1], MPB_HALF_SIZE, &receiver));
    EXPECT(mpb_send(s->ep, s->next, 1, 0, "", 1), MPB_LANE_TAKEN);
    EXPECT(mpb_receiver_recv(receiver, &number, sizeof number, 0, 1000), MPB_TIMED_OUT);
    EXPECT(mpb_sender_try_send((mpb_sender *)receiver, 0, "", 1), MPB_BAD_HANDLE);
    OK(mpb_barrier(s->ep, MPB_FOREVER));
    OK(mpb_sender_try_send(sender, 0, &s->me, sizeof s->me));
    OK(mpb_sender_send(sender, 0, &s->next, sizeof s->next, MPB_FOREVER));
    OK(mpb_barrier(s->ep, MPB_FOREVER));
    OK(mpb_receiver_try_recv(receiver, &number, sizeof number, 0));
    CHECK(number == s->previous);
    OK(mpb_give_back_sender(s->ep, sender));
    OK(mpb_give_back_receiver(s->ep, receiver));
    EXPECT(mpb_give_back_receiver(s->ep, receiver), MPB_BAD_HANDLE);
    OK(mpb_recv(s->ep, s->previous, 1, &number, sizeof number, 0));
    CHECK(number == s->me);
}

static void hear(void *context, mpb_status status, const mpb_envelope *got, const void *data) {
    rank_state *s = context;
    CHECK(got->from == s->previous);
    if (status == MPB_DISCARDED) {
        CHECK(got->len == MPB_INBOX_BYTES + 1);
        increment(&s->discarded);
    } else {
        CHECK(status == MPB_OK && *(const uint32_t *)data == s->heard);
        increment(&s->heard);
    }
}

static void send_and_spin(void *context) {
    rank_state *s = context;
    for (uint32_t number = 0; number < 10; number++) OK(mpb_send(s->ep, s->next, 1, 0, &number, sizeof number));
    OK(mpb_send(s->ep, s->next, 1, 0, s->bytes, MPB_INBOX_BYTES + 1));
    /* Only an interrupt ends this. */
    while (load(&s->discarded) == 0) {}
}

static void delivery(rank_state *s) {
    mpb_inbox *inbox;
    EXPECT(mpb_take_inbox(s->ep, 1, 0, s, s->lane, sizeof s->lane, &inbox), MPB_NULL);
    OK(mpb_take_inbox(s->ep, 1, hear, s, s->lane, sizeof s->lane, &inbox));
    OK(mpb_inbox_serving(inbox, send_and_spin, s));
    CHECK(s->heard == 10);
    OK(mpb_barrier(s->ep, MPB_FOREVER));
    OK(mpb_inbox_enable(inbox, 0));
    OK(mpb_send(s->ep, s->next, 1, 0, &s->heard, sizeof s->heard));
    OK(mpb_barrier(s->ep, MPB_FOREVER));
    OK(mpb_inbox_poll(inbox));
    CHECK(s->heard == 11);
    OK(mpb_give_back_inbox(s->ep, inbox));
}

static void add_rank(void *context, uint32_t caller, const void *argument, void *result) {
    *(uint32_t *)result = *(const uint32_t *)argument + ((rank_state *)context)->me;
}

static void count(void *context, uint32_t caller, const void *argument, void *result) {
    rank_state *s = context;
    EXPECT(mpb_call(s->calls, s->me, 0, 0, 0, 0, 0, 0, 0), MPB_WAITS_FOR_ITSELF);
    increment(&s->heard);
}

static void call_all(void *context) {
    rank_state *s = context;
    uint32_t hundred = 100, (*results)[MPB_CALL_BYTES / 4] = (void *)s->halves;
    mpb_rank_set previous = {{1u << s->previous}};
    OK(mpb_call(s->calls, MPB_ALL, 0, 0, &hundred, sizeof hundred, results, 0, MPB_FOREVER));
    for (uint32_t rank = 0; rank < s->ranks; rank++) CHECK(results[rank][0] == 100 + rank);
    /* The functions that interrupt a refused give-back can still use the handle. */
    for (uint32_t turn = 0; turn < s->ranks; turn++) {
        if (turn == s->me) {
            for (int round = 0; round < ROUNDS; round++) OK(mpb_call(s->calls, MPB_OTHERS, 0, 1, 0, 0, 0, 0, 60 * SECOND));
        } else {
            while (load(&s->heard) < (turn + (turn < s->me)) * ROUNDS) EXPECT(mpb_give_back_calls(s->ep, s->calls), MPB_BUSY);
        }
    }
    OK(mpb_barrier(s->ep, MPB_FOREVER));
    s->heard = 0;
    OK(mpb_barrier(s->ep, MPB_FOREVER));
    OK(mpb_post(s->calls, MPB_SET, &previous, 1, 0, 0, 0, MPB_FOREVER));
    OK(mpb_call(s->calls, MPB_OTHERS, 0, 1, 0, 0, 0, 0, 60 * SECOND));
    EXPECT(mpb_call(s->calls, 0, 0, 2, 0, 0, 0, 0, 0), MPB_INVALID);
    EXPECT(mpb_call(s->calls, 0, 0, 0, s->bytes, MPB_CALL_BYTES + 1, 0, 0, 0), MPB_TOO_LARGE);
    EXPECT(mpb_give_back_calls(s->ep, s->calls), MPB_BUSY);
    OK(mpb_barrier(s->ep, MPB_FOREVER));
}

static void calls(rank_state *s) {
    static const mpb_function functions[] = {add_rank, count};
    static mpb_missing missing;
    s->heard = 0;
    OK(mpb_take_calls(s->ep, 1, functions, 2, s, s->lane, sizeof s->lane, &s->calls));
    OK(mpb_calls_serving(s->calls, call_all, s));
    CHECK(s->heard == s->ranks);
    OK(mpb_barrier(s->ep, MPB_FOREVER));
    if (s->me == 0) {
        EXPECT(mpb_call(s->calls, 1, 0, 1, 0, 0, 0, &missing, SECOND / 100), MPB_INCOMPLETE);
        CHECK(missing.late.words[0] == 1 << 1 && missing.ended.words[0] == 0);
    }
    OK(mpb_barrier(s->ep, MPB_FOREVER));
    OK(mpb_calls_poll(s->calls));
    CHECK(s->heard == s->ranks + (s->me == 1));
    OK(mpb_give_back_calls(s->ep, s->calls));
}

static void collectives(rank_state *s) {
    int64_t own[2] = {-(int64_t)s->me, 5}, least[2];
    uint32_t bit = 1u << s->me, bits, number = s->me;
    OK(mpb_broadcast(s->ep, 1, &number, sizeof number, MPB_FOREVER));
    OK(mpb_allreduce(s->ep, own, least, 2, MPB_I64, MPB_MIN, MPB_FOREVER));
    OK(mpb_allreduce(s->ep, &bit, &bits, 1, MPB_U32, MPB_OR, 60 * SECOND));
    CHECK(number == 1 && least[0] == 1 - (int64_t)s->ranks && least[1] == 5 && bits == (1u << s->ranks) - 1);
}

static void membership(rank_state *s) {
    mpb_rank_set present;
    mpb_change change;
    OK(mpb_present(s->ep, &present));
    CHECK(present.words[0] == (1u << s->ranks) - 1);
    while (mpb_next_change(s->ep, &change, 0) == MPB_OK) CHECK(change.kind == MPB_JOINED);
    OK(mpb_barrier(s->ep, MPB_FOREVER));
    if (s->me == 1) {
        /* The others must be out of the barrier before this rank leaves. */
        for (uint32_t rank = 1; rank < s->ranks; rank++) OK(mpb_recv(s->ep, MPB_ANY, 0, 0, 0, 0));
        OK(mpb_leave(s->ep));
        OK(mpb_rejoin(s->ep));
        for (uint32_t rank = 1; rank < s->ranks; rank++) {
            OK(mpb_next_change(s->ep, &change, 60 * SECOND));
            CHECK(change.kind == MPB_JOINED);
        }
    } else {
        OK(mpb_send(s->ep, 1, 0, 0, 0, 0));
        do OK(mpb_next_change(s->ep, &change, 60 * SECOND));
        while (change.kind == MPB_LEFT);
        CHECK(change.kind == MPB_JOINED && change.rank == 1);
    }
    OK(mpb_reset_collectives(s->ep, 60 * SECOND));
}

void check_all(mpb_endpoint *ep) {
    static const struct {
        const char *name;
        void (*run)(rank_state *);
    } checks[] = {
        {"messages", messages}, {"mistakes", mistakes},       {"halves", halves},         {"delivery", delivery},
        {"calls", calls},       {"collectives", collectives}, {"membership", membership},
    };
    uint32_t me, ranks;
    OK(mpb_place(ep, &me, &ranks));
    CHECK(ranks >= 2 && ranks <= MAX_RANKS);
    rank_state *s = &states[me];
    s->ep = ep, s->me = me, s->ranks = ranks;
    s->next = (me + 1) % ranks, s->previous = (me + ranks - 1) % ranks;
    for (size_t place = 0; place < sizeof checks / sizeof checks[0]; place++) {
        checks[place].run(s);
        OK(mpb_barrier(ep, MPB_FOREVER));
        if (me == 0) report(checks[place].name);
    }
}
