//! Who is woken when a lock or a counter is let go.

use std::cell::Cell;
use std::time::Duration;

use mpb::sim::{Event, STEP, Sim};
use mpb::{Geometry, Rank};

use crate::AGES;

const OWNER: Rank = Rank(0);
const MS: Duration = Duration::from_millis(1);

/// The queue is never empty, so the 1023 tickets run out, and one rank has to wait outside.
#[test]
fn two_ranks_still_take_turns_when_the_tickets_run_out() {
    let latest = Cell::new(None);
    Sim::new(Geometry::scc(2)).run(|ep| {
        for _ in 0..520 {
            ep.lock(OWNER).unwrap();
            assert_ne!(latest.replace(Some(ep.rank())), Some(ep.rank()));
            ep.port().pause(2 * MS);
            ep.unlock(OWNER).unwrap();
            ep.port().pause(MS);
        }
    });
}

/// The first rank stalls at some step of its call. The second queues and dies, which only the third sees.
#[test]
fn a_counter_passes_over_a_waiter_whose_death_its_holder_has_yet_to_see() {
    for steps in (0..400).step_by(10) {
        Sim::new(Geometry::scc(3)).with_event(AGES * 3, Event::Kill(Rank(1))).run(|ep| {
            let (core, start) = (ep.port().clone(), ep.now());
            core.pause(MS + AGES * ep.rank().0.into());
            if ep.rank() == OWNER {
                core.after(STEP * steps, Event::Stall(OWNER, AGES * 4));
            }
            ep.add_to_counter(OWNER, 1).unwrap();
            assert!(ep.now().since(start) < AGES * 5, "after a stall at step {steps}");
            // A rank that ends wakes all others.
            core.pause(AGES * 5);
        });
    }
}
