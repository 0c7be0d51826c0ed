//! What operations cost in line transfers and doorbells, which needs no clock.

use std::time::Duration;

use mpb::sim::{Counts, Sim, Simulated};
use mpb::{Endpoint, Geometry, Rank, Tag};

/// The cost to all ranks of `operation`, once an earlier one has opened the lanes.
fn cost(geometry: Geometry, operation: impl Fn(&mut Endpoint<Simulated>)) -> [u64; 3] {
    let run = Sim::new(geometry).run(|ep| {
        // Past the first lap of each box, in which lines are also scrubbed.
        (0..70).for_each(|_| operation(ep));
        ep.port().pause(Duration::from_secs(1));
        let before = ep.port().counts();
        operation(ep);
        let spent = ep.port().counts() - before;
        ep.port().pause(Duration::from_secs(1));
        spent
    });
    let total = run.results.into_iter().flatten().fold(Counts::default(), |sum, it| sum + it);
    [total.lines_written, total.lines_read, total.doorbells]
}

/// Rank 1 is busy until the messages have been sent, so no one sleeps.
fn messages(count: usize, len: usize) -> [u64; 3] {
    cost(Geometry::scc(2), |ep| {
        ep.port().pause(Duration::from_millis(ep.rank().0.into()));
        for _ in 0..count {
            match ep.rank() {
                Rank(0) => ep.send(Rank(1), Tag(0), &vec![7u8; len][..]).unwrap(),
                _ => _ = ep.recv(Rank(0), &mut vec![0u8; len][..]).unwrap(),
            }
        }
    })
}

#[test]
fn a_small_message_is_one_line_written_and_one_read() {
    // Half a box of them, which is when the receiver writes a credit and the sender reads one.
    let credits = if cfg!(for_size) { 4 } else { 1 };
    assert_eq!(messages(4, 24), [4 + credits, 4 + 1, 0]);
}

#[test]
fn a_small_message_to_a_sleeper_rings_once() {
    let [_, _, doorbells] = cost(Geometry::scc(2), |ep| match ep.rank() {
        Rank(0) => {
            ep.port().pause(Duration::from_millis(1));
            ep.send(Rank(1), Tag(0), &7u64).unwrap();
        }
        _ => _ = ep.recv(Rank(0), &mut 0u64).unwrap(),
    });
    assert_eq!(doorbells, 1);
}

#[test]
fn a_large_message_moves_each_line_once() {
    let [written, read, _] = messages(1, 32 * 1000);
    assert!((1000..1150).contains(&written) && (1000..1150).contains(&read), "{written}, {read}");
}

#[test]
fn a_barrier_of_48_sends_two_notes_for_each_rank() {
    let [written, _, doorbells] = cost(Geometry::scc(48), |ep| ep.barrier().unwrap());
    // Each of the 94 notes is a line and its credit, and may end a sleep that took two writes.
    assert!((2 * 94..=4 * 94).contains(&written) && doorbells <= 2 * 94, "{written}, {doorbells}");
}
