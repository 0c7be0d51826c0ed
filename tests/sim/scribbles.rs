//! Damaged MPBs cause errors, and never a panic, an access out of bounds or a late return.

#[path = "../../fuzz/src/workout.rs"]
mod workout;

use mpb::sim::{Caches, Event, STEP, Sim};

#[test]
fn random_bytes_at_any_moment_do_no_harm() {
    let mut noticed = 0;
    for sim in Sim::new(workout::GEOMETRY).seeds(600) {
        let mut rng = fastrand::Rng::with_seed(sim.seed());
        let sim = sim.with_caches(rng.choice(Caches::ALL).copied().unwrap());
        let scribble = |sim: Sim, _| sim.with_event(STEP * rng.u32(..20_000), Event::Scribble);
        noticed += usize::from(workout::run(&(0..40).fold(sim, scribble)) > 0);
    }
    assert!(crate::is_one_seed() || noticed > 0);
    assert_eq!(workout::run(&Sim::new(workout::GEOMETRY)), 0, "an undamaged run has no errors");
}
