//! A call that has sent something owes its receiver nothing more.

use std::time::Duration;

use mpb::sim::{Caches, STEP, Sim};
use mpb::{Geometry, Port, Rank, Tag};

const SENDER: Rank = Rank(0);
const RECEIVER: Rank = Rank(1);

/// How long the sender makes no call.
const AWAY: Duration = Duration::from_secs(1);

#[test]
fn a_posted_send_wakes_a_receiver_that_is_just_going_to_sleep() {
    let sims = Caches::ALL.iter().map(|&it| Sim::new(Geometry::scc(2)).with_caches(it));
    for sim in sims.flat_map(|sim| sim.seeds(400)) {
        // Enough receipts make the receiver busy, if it never had to sleep for them.
        let (by_half, earlier) = (sim.seed() % 2 == 0, [0, 1, 20][sim.seed() as usize % 3]);
        let run = sim.run(|ep| {
            let core = ep.port().clone();
            let start = core.now();
            let meet = || core.pause(Duration::from_millis(10) - core.now().since(start));
            if ep.rank() == SENDER {
                (0..earlier).for_each(|_| ep.send_sync(RECEIVER, Tag(0), &0u8).unwrap());
                meet();
                core.pause(STEP * core.random(..60) as u32);
                let mut requests = ep.requests::<1>();
                requests.post_send(RECEIVER, Tag(0), &7u8).unwrap();
                core.pause(AWAY);
                return None;
            }
            for _ in 0..earlier {
                core.pause(STEP * 200);
                ep.recv_value::<u8>(SENDER).unwrap();
            }
            meet();
            let got = match by_half {
                true => ep.take_receiver(SENDER).unwrap().recv_value::<u8>(),
                false => ep.recv_value(SENDER),
            };
            Some((got.unwrap().0, core.now().since(start) < AWAY))
        });
        assert_eq!(run.results[RECEIVER.index()], Some(Some((7, true))), "{sim:?}");
    }
}
