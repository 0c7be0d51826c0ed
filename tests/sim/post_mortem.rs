//! What the MPBs say of a job.

use mpb::inspect::{Dump, DumpError, PostMortem, State};
use mpb::memory::{Address, Memory};
use mpb::sim::{Core, Event, Sim};
use mpb::{Geometry, Lane, Rank, Source, Tag};

use crate::{AGES, sims};

const GEOMETRY: Geometry = Geometry::scc(5).with_user_lanes(2).with_mpb_size(16 << 10);

/// Rank 0 looks, once rank 1 is asleep, 2 has crashed, 3 has been killed and 4 has left.
fn inspect<T>(sim: &Sim, look: impl Fn(&Core) -> T) -> T {
    let sim =
        sim.clone().with_event(AGES, Event::Crash(Rank(2))).with_event(AGES, Event::Kill(Rank(3)));
    let run = sim.run(|ep| {
        if ep.rank() == Rank(0) {
            for to in Rank::all(5).skip(1) {
                (0..3).for_each(|_| ep.send(to, Tag(7), &0u64).unwrap());
                ep.send(to, Tag(8), &[0u8; 100]).unwrap();
            }
            let (large, core) = ([0u8; 30_000], ep.port().clone());
            let mut requests = ep.requests::<1>();
            requests.post_send(Rank(1).on(Lane(1)), Tag(9), &large).unwrap();
            core.pause(2 * AGES);
            return Some(look(&core));
        }
        ep.port().pause(AGES / 2);
        ep.recv(Rank(0), &mut 0u64).unwrap();
        match ep.rank().0 {
            1 => _ = ep.within(5 * AGES).recv(Rank(1), &mut ()),
            2 | 3 => ep.port().pause(AGES),
            _ => {}
        }
        None
    });
    run.results.into_iter().flatten().flatten().next().unwrap()
}

/// Ranks 2 and 3 have read one message each, for which only a build for size has given credit.
fn expected_report() -> String {
    let uncredited = if cfg!(for_size) { 2 } else { 3 };
    format!(
        "\
5 MPBs of 16384 bytes in 32-byte lines
  attached and awake: ranks 0, 2
  attached and asleep: rank 1
  left: rank 4
  marked as failed: rank 3
unread:
  rank 0 -> rank 1, lane 0: 2 x 8 bytes with tag 7; 100 bytes with tag 8
  rank 0 -> rank 1, lane 1: 30000 bytes with tag 9 (partly sent)
  rank 0 -> rank 4, lane 0: 2 x 8 bytes with tag 7; 100 bytes with tag 8
not known to have been read:
  rank 0 -> rank 2, lane 0: {uncredited} x 8 bytes with tag 7; 100 bytes with tag 8
  rank 0 -> rank 3, lane 0: {uncredited} x 8 bytes with tag 7; 100 bytes with tag 8"
    )
}

#[test]
fn the_report_tells_unread_from_not_known_to_have_been_read_and_writes_nothing() {
    for sim in sims(GEOMETRY, 6) {
        let report = inspect(&sim, |core| {
            let before = core.counts().lines_written;
            let report = PostMortem::new(core.clone(), GEOMETRY).unwrap().to_string();
            assert_eq!(core.counts().lines_written, before);
            report
        });
        assert_eq!(report, expected_report(), "{sim:?}");
    }
}

fn dump() -> Vec<u32> {
    inspect(&Sim::new(GEOMETRY), |core| {
        let words = |rank| {
            (0..GEOMETRY.mpb_size() as u32).step_by(4).map(move |offset| Address { rank, offset })
        };
        let read = |at| {
            core.invalidate(at, 4);
            core.load(at, std::sync::atomic::Ordering::Relaxed)
        };
        Rank::all(5).flat_map(words).map(read).collect()
    })
}

fn report_on(words: &[u32]) -> Result<String, DumpError> {
    let dump = Dump::search(size_of_val(words) as u64, |offset| words[offset as usize / 4])?;
    Ok(dump.post_mortem()?.to_string())
}

#[test]
fn a_dump_is_found_wherever_it_lies_or_refused_by_name() {
    let mut words = dump();
    assert_eq!(report_on(&words).unwrap(), expected_report());
    assert_eq!(report_on(&[&[7; 40][..], &words].concat()).unwrap(), expected_report());
    let len = GEOMETRY.bytes() as u64 - 4;
    assert_eq!(report_on(&words[1..]).err(), Some(DumpError::NoHeader { searched: len }));
    let cut_short = DumpError::CutShort { ranks: 5, mpb_size: 16 << 10, start: 0, len };
    assert_eq!(report_on(&words[..words.len() - 1]), Err(cut_short));
    words[0] -= 1;
    assert_eq!(
        report_on(&words).unwrap_err().to_string(),
        "the MPBs have layout version 2, but this build reads version 3"
    );
    words[0] = 0;
    assert!(report_on(&words).unwrap().contains("never attached: rank 0\n"));
}

#[test]
fn any_damage_gives_a_report_or_a_refusal() {
    let (sound, mut reports) = (dump(), 0);
    let used: Vec<_> = (0..sound.len()).filter(|&index| sound[index] != 0).collect();
    for seed in 0..1500 {
        let (mut rng, mut words) = (fastrand::Rng::with_seed(seed), sound.clone());
        for _ in 0..rng.usize(1..60) {
            let word = &mut words[(used[rng.usize(..used.len())] + rng.usize(..2)) % sound.len()];
            *word = [rng.u32(..), *word ^ 1 << rng.u32(..32), u32::MAX][rng.usize(..3)];
        }
        reports += report_on(&words).map_or(0, |report| usize::from(report != expected_report()));
    }
    assert!(reports > 1000, "only {reports} were changed and not refused");
}

#[test]
fn a_long_lane_is_shown_by_its_ends_and_a_restart_voids_it() {
    let geometry = Geometry::new(2);
    let sim = Sim::new(geometry).with_event(2 * AGES, Event::Restart(Rank(1)));
    sim.run(|ep| match ep.rank() {
        Rank(0) => {
            let core = ep.port().clone();
            let post_mortem = PostMortem::new(core.clone(), geometry).unwrap();
            (0..20).for_each(|tag| ep.send(Rank(1), Tag(tag), &()).unwrap());
            let report = post_mortem.to_string();
            assert!(report.contains("with tag 3; 12 more; 0 bytes with tag 16"), "{report}");
            assert_eq!(
                (post_mortem.unread(Rank(0), Rank(1)).count(), post_mortem.state(Rank(9))),
                (20, State::Absent)
            );
            ep.probe(Source::Any).unwrap_err();
            assert_eq!(post_mortem.unread(Rank(0), Rank(1)).count(), 0);
            ep.send(Rank(1), Tag(0), &()).unwrap();
        }
        _ if ep.port().restarts() == 0 => ep.port().pause(5 * AGES),
        _ => _ = ep.recv(Rank(0), &mut ()).unwrap(),
    });
}

#[test]
fn a_rank_that_has_published_and_left_is_not_rung() {
    Sim::new(Geometry::scc(2)).run(|ep| {
        if ep.rank() == Rank(1) {
            return (0..6).for_each(|_| ep.send(Rank(0), Tag(0), &()).unwrap());
        }
        ep.port().pause(AGES);
        let before = ep.port().counts();
        (0..6).for_each(|_| _ = ep.recv(Rank(1), &mut ()).unwrap());
        assert_eq!((ep.port().counts() - before).doorbells, 0);
    });
}
