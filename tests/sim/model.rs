//! Time on a modelled chip.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mpb::memory::{Address, Memory};
use mpb::sim::{Cause, Core, Event, Flat, SccMesh, Sim};
use mpb::{Error, Geometry, Port, Rank, Service, Source, Tag};

use crate::{AGES, pattern, sims};

const MICRO: Duration = Duration::from_micros(1);

/// RCCE's own handshake, in the window: a dummy line, two byte flags, and the chunk. The flags share a
/// line on the chip, which the simulator would refuse, and which costs the same.
struct Rcce<'c>(&'c Core);

impl Rcce<'_> {
    const GEOMETRY: Geometry = Geometry::scc(2).with_mpb_size(16 << 10).with_window_size(8 << 10);
    const DUMMY: u32 = 8 << 10;
    const SENT: u32 = Self::DUMMY + 32;
    const READY: u32 = Self::SENT + 32;
    const CHUNK: u32 = Self::READY + 32;

    fn set(&self, rank: Rank, offset: u32, value: u8) {
        self.0.write(Address { rank, offset }, &[value]);
        // It pushes the flag out of the write-combine buffer.
        self.0.write(Address { rank: self.0.rank(), offset: Self::DUMMY }, &[1]);
    }

    fn await_and_clear(&self, offset: u32) {
        let at = Address { rank: self.0.rank(), offset };
        loop {
            self.0.invalidate(at, 1);
            if self.0.load(at, Relaxed) != 0 {
                return self.set(at.rank, offset, 0);
            }
        }
    }

    fn send(&self, to: Rank, lines: &[u8]) {
        self.0.write(Address { rank: self.0.rank(), offset: Self::CHUNK }, lines);
        self.set(to, Self::SENT, 1);
        self.await_and_clear(Self::READY);
    }

    fn recv(&self, from: Rank, lines: &mut [u8]) {
        let chunk = Address { rank: from, offset: Self::CHUNK };
        self.await_and_clear(Self::SENT);
        self.0.invalidate(chunk, lines.len());
        self.0.read(chunk, lines);
        self.set(from, Self::READY, 1);
    }
}

/// The published figures are those of the iRCCE manual, for cores 0 and 1.
#[test]
fn rcces_own_handshake_takes_about_the_published_times() {
    const TRIPS: u8 = 40;
    for (bytes, published) in [(1usize, 2.86), (32, 2.70), (2048, 34.3), (4096, 69.2)] {
        let run = Sim::new(Rcce::GEOMETRY).with_model(SccMesh).boot(|core| {
            let (rcce, other, mut lines) =
                (Rcce(core), core.rank().next(2), vec![0; bytes.next_multiple_of(32)]);
            for trip in 0..TRIPS {
                if trip % 2 == core.rank().0 {
                    lines.fill(trip);
                    rcce.send(other, &lines);
                } else {
                    rcce.recv(other, &mut lines);
                    assert!(lines.iter().all(|&byte| byte == trip));
                }
            }
        });
        let modelled = run.unwrap().elapsed.as_secs_f64() * 1e6 / f64::from(TRIPS);
        let error = modelled / published - 1.0;
        println!(
            "{bytes} B: modelled {modelled:.2} us, published {published}, {:+.0}%",
            100.0 * error
        );
        assert!(
            error.abs() < if bytes > 32 { 0.05 } else { 0.25 },
            "{bytes} bytes take {modelled} us"
        );
    }
}

#[test]
fn the_mesh_routes_along_x_and_then_y() {
    assert_eq!(
        [1, 2, 11, 12, 47].map(|core| SccMesh::routers(Rank(0), Rank(core))),
        [1, 2, 6, 2, 9]
    );
    assert_eq!(SccMesh::routers(Rank(10), Rank(36)), 9);
}

#[test]
fn ranks_compute_in_parallel_and_a_message_carries_its_time() {
    let run = Sim::new(Geometry::scc(4)).with_model(Flat(MICRO)).run(|ep| {
        let (me, start) = (ep.rank(), ep.now());
        ep.port().pause(AGES);
        if me != Rank(0) {
            ep.recv(me.previous(4), &mut ()).unwrap();
        }
        ep.port().pause(AGES);
        ep.send(me.next(4), Tag(0), &()).ok();
        ep.now().since(start).as_secs_f32().round()
    });
    assert_eq!(run.results, [2.0, 3.0, 4.0, 5.0].map(Some));
    assert_eq!(run.elapsed.as_secs(), 5);
}

#[test]
fn a_seed_decides_the_run_and_no_clock_goes_back() {
    let run = |sim: &Sim| {
        sim.run(|ep| {
            let mut times = vec![ep.now()];
            for _ in 0..5 {
                ep.port().pause(MICRO * ep.port().random(..100) as u32);
                let (mine, mut latest) = (ep.now().as_nanos(), [0]);
                ep.allreduce(&[mine], &mut latest, mpb::Max).unwrap();
                times.push(ep.now());
                assert!(ep.now().as_nanos() > latest[0], "it left before the last had come");
            }
            assert!(times.is_sorted());
            times
        })
    };
    let sims: Vec<_> = sims(Geometry::scc(5), 4).map(|sim| sim.with_model(SccMesh)).collect();
    sims.iter().for_each(|sim| assert_eq!(run(sim), run(sim)));
    assert_ne!(run(&sims[0].clone().with_seed(1)), run(&sims[0].clone().with_seed(2)));
}

#[test]
fn deadlines_events_deadlocks_and_livelocks_work_as_without_a_model() {
    let sim = Sim::new(Geometry::scc(2)).with_model(SccMesh);
    let run = sim.clone().with_event(3 * AGES, Event::Kill(Rank(1))).run(|ep| {
        let other = ep.rank().next(2);
        assert_eq!(ep.within(AGES).probe(other), Err(Error::TimedOut(other.into())));
        let timed_out_at = ep.now().as_nanos() / 1_000_000;
        (timed_out_at, ep.probe(Source::Any), ep.now().as_nanos() / 1_000_000)
    });
    assert_eq!(run.results, [Some((1000, Err(Error::Gone(Rank(1))), 3000)), None]);
    let stuck = sim.try_run(|ep| ep.probe(Source::Any)).unwrap_err();
    assert!(matches!(stuck.cause, Cause::Deadlock(waits) if waits.len() == 2));
    let spinning = sim.with_step_limit(10_000).boot(|core| {
        while core.rank() == Rank(0) {
            core.now();
        }
    });
    assert!(matches!(spinning.unwrap_err().cause, Cause::Livelock { rank: Rank(0), .. }));
}

#[test]
fn the_conformance_suite_passes_in_modelled_time() {
    Sim::new(Geometry::scc(3)).with_model(SccMesh).run(|ep| {
        let mut scratch = vec![0; 4 << 10];
        mpb_conformance::cases().for_each(|case| _ = case.run(ep, &mut scratch).unwrap());
    });
}

#[test]
fn a_large_broadcast_among_32_takes_little_longer_than_among_8() {
    let [few, many] = [8, 32].map(|ranks| {
        let geometry = Geometry::scc(ranks).with_services(&[Service::Collectives]);
        let run = Sim::new(geometry).with_model(SccMesh).run(|ep| {
            ep.barrier().unwrap();
            let start = ep.now();
            let mut data = pattern(ep.rank().0.into(), (64 << 10) - 5);
            ep.broadcast(Rank(3), &mut data[..]).unwrap();
            assert!(data == pattern(3, data.len()));
            ep.now().since(start)
        });
        run.results.into_iter().flatten().max().unwrap()
    });
    // A tree would have five levels in place of three.
    assert!(many < few.mul_f32(1.5), "{few:?} and {many:?}");
}
