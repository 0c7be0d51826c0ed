/* What a kernel and a process both check. It needs no C library. */
#include <mpb.h>

#define SECOND 1000000000ull

/* The program gives these two. */
void fail(const char *place, const char *what);
void report(const char *name);

/* Runs on each of 2 to 4 ranks, in a geometry with two lanes or more. */
void check_all(mpb_endpoint *ep);

/* Runs on each of 2 to 4 `cores`, which are online. Their handlers pass their kicks on. */
void check_smp(uint32_t (*core)(void), uint32_t cores);
void note_kicks(uint32_t core, uint32_t kicks);

#define QUOTE(text) #text
#define PLACE(line) __FILE__ ":" QUOTE(line)
#define CHECK(condition) ((condition) ? (void)0 : fail(PLACE(__LINE__), #condition))
#define EXPECT(call, wanted) expect(PLACE(__LINE__), call, wanted)
#define OK(call) EXPECT(call, MPB_OK)

static inline void expect(const char *place, mpb_status status, mpb_status wanted) {
    if (status != wanted) fail(place, mpb_status_text(status));
}

static inline int is_text(const char *one, const char *other) {
    while (*one && *one == *other) one++, other++;
    return *one == *other;
}
