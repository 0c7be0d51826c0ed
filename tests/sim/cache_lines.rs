//! Cache lines that tear, that are short, or that are too long.

use std::time::Duration;

use mpb::sim::{Caches, Sim};
use mpb::{Error, Geometry, LayoutField, Rank, Tag};

use crate::pattern;

/// Each kind of cache on which a flag and the rest of its line may move apart.
fn sims(seeds: u64) -> impl Iterator<Item = Sim> {
    let kinds =
        [(Caches::Torn, 32), (Caches::Torn, 16), (Caches::WriteBack, 16), (Caches::Scc, 16)];
    kinds.into_iter().flat_map(move |(caches, line)| {
        Sim::new(Geometry::scc(2))
            .with_caches(caches)
            .with_cache_line(line)
            .with_garbage()
            .seeds(seeds)
    })
}

#[test]
fn a_record_in_a_torn_or_short_line_has_no_stale_bytes() {
    for sim in sims(50) {
        sim.run(|ep| {
            let (other, mut buffer) = (ep.rank().next(2), [0u8; 24]);
            for len in 0..=buffer.len() {
                let bytes = pattern(len as u64, len);
                ep.send(other, Tag(0), &bytes[..]).unwrap();
                let got = ep.recv(other, &mut buffer).unwrap();
                assert_eq!(buffer[..got.len], bytes);
            }
        });
    }
}

#[test]
fn a_flag_in_a_torn_or_short_line_comes_after_its_payload() {
    for sim in sims(50) {
        sim.run(|ep| {
            let (other, flag) = (ep.rank().next(2), ep.flag_at(0).unwrap());
            ep.write_flag(ep.rank(), flag, 0).unwrap();
            for round in 1..20 {
                let (bytes, mut got) = (pattern(round.into(), 28), [0u8; 28]);
                ep.barrier().unwrap();
                ep.write_flag_with(other, flag, round, &bytes[..]).unwrap();
                ep.wait_flag_with(other, flag, |value| value == round, &mut got).unwrap();
                assert_eq!(got[..], bytes);
            }
        });
    }
}

/// The window's size is the last word of the header.
#[test]
fn a_header_in_a_torn_or_short_line_is_read_whole() {
    for sim in sims(50) {
        let run = sim.boot(|core| {
            let geometry = Geometry::scc(2).with_window_size(32 << core.rank().0);
            core.attach(geometry, Duration::from_secs(1)).err()
        });
        let mismatch = |rank, ours, theirs| {
            Some(Some(Error::Mismatch { rank, field: LayoutField::WindowSize, ours, theirs }))
        };
        assert_eq!(run.unwrap().results, [mismatch(Rank(1), 32, 64), mismatch(Rank(0), 64, 32)]);
    }
}

#[test]
fn a_cache_line_longer_than_the_geometrys_is_refused_before_any_write() {
    let geometry = Geometry::scc(2);
    let sim = Sim::new(geometry).with_cache_line(64);
    let run = sim.boot(|core| core.attach(geometry, Duration::MAX).err()).unwrap();
    let misfit = Error::CacheLineMisfit { cache_line: 64, line_size: 32 };
    assert_eq!((run.results, run.counts.lines_written), (vec![Some(Some(misfit)); 2], 0));
}
