//! Each clone of a simulated core hears every ring.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};
use std::time::Duration;

use mpb::sim::Sim;
use mpb::{Geometry, Port, Source, Wait};

#[test]
fn a_ring_ends_one_sleep_of_each_simulated_clone() {
    let run = Sim::new(Geometry::scc(1)).boot(|core| {
        let mut clones = [core.clone(), core.clone()];
        core.ring(core.rank());
        [0, 1, 0, 1].map(|index| {
            let (mut wait, end) =
                (Wait::new("a test", Source::Any), core.now() + Duration::from_secs(1));
            wait.deadline = Some(end);
            clones[index].sleep(&wait);
            core.now() < end
        })
    });
    assert_eq!(run.unwrap().results, [Some([true, true, false, false])]);
}

#[derive(Default)]
struct Task(AtomicU32);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

#[test]
fn a_ring_wakes_the_waker_of_each_simulated_clone() {
    let run = Sim::new(Geometry::scc(1)).boot(|core| {
        let tasks = [(); 3].map(|()| Arc::<Task>::default());
        for waker in tasks.clone().map(Waker::from) {
            let mut clone = core.clone();
            (0..2).for_each(|_| clone.wake_on_ring(&waker));
        }
        let count = || tasks.each_ref().map(|task| task.0.load(Relaxed));
        let before = count();
        core.ring(core.rank());
        [before, count()]
    });
    assert_eq!(run.unwrap().results, [Some([[0; 3], [1; 3]])]);
}
