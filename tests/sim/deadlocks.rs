//! What the report of a deadlock says.

use mpb::sim::{Sim, Simulated};
use mpb::{Endpoint, Geometry, Lane, Rank, Source, Tag};

/// Its lines between the heading and the seed.
fn report(ranks: usize, program: impl Fn(&mut Endpoint<Simulated>)) -> Vec<String> {
    let sim = Sim::new(Geometry::new(ranks).with_mpb_size(256 << 10));
    let text = sim.try_run(program).unwrap_err().to_string();
    text.lines().filter_map(|line| line.strip_prefix("  ")).map(String::from).collect()
}

#[test]
fn a_message_on_another_lane_is_named() {
    let lines = report(2, |ep| match ep.rank() {
        Rank(0) => _ = ep.sendrecv(Rank(1).on(Lane(2)), Tag(7), &0u64, Rank(1), &mut ()),
        _ => _ = ep.recv(Rank(0), &mut 0u64),
    });
    let cause = "likely cause: rank 1 has not read 8 bytes with tag 7 from rank 0, on lane 2; it may be receiving on another";
    let waits = ["rank 0 waits in sendrecv for rank 1", "rank 1 waits in recv for rank 0"];
    assert_eq!(lines, [["cycle: 0 -> 1 -> 0", cause], waits].concat());
}

#[test]
fn ranks_that_all_send_are_named() {
    let all_send = |ranks| report(ranks, |ep| _ = ep.send_sync(ep.rank().next(ranks), Tag(0), &()));
    assert_eq!(
        all_send(2)[..2],
        ["cycle: 0 -> 1 -> 0", "likely cause: ranks 0-1 both send, and neither receives"]
    );
    let cycle = "cycle: 0 -> 1 -> 2 -> 3 -> 4 -> 5 -> ... (20 in all) -> 19 -> 0";
    assert_eq!(
        all_send(20)[..3],
        [
            cycle,
            "likely cause: ranks 0-19 all send, and none receives",
            "rank 0 waits in send_sync for rank 1"
        ]
    );
}

#[test]
fn a_member_that_never_entered_is_named_and_like_waits_share_a_line() {
    let lines = report(8, |ep| match ep.rank() {
        Rank(5) => _ = ep.recv(Source::Any, &mut ()),
        _ => _ = ep.barrier(),
    });
    let expected = [
        "likely cause: rank 5 never entered the barrier that ranks 0-4, 6-7 began",
        "ranks 0, 6-7 wait in barrier for rank 4",
        "ranks 1-3 wait in barrier for rank 0",
        "rank 4 waits in barrier for rank 5",
        "rank 5 waits in recv for any rank",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_message_that_has_been_read_is_no_cause() {
    let lines = report(2, |ep| {
        let other = ep.rank().next(2);
        ep.sendrecv(other, Tag(0), &(), other, &mut ()).unwrap();
        _ = ep.recv(other, &mut ());
    });
    assert!(!lines.concat().contains("cause"), "{lines:?}");
}
