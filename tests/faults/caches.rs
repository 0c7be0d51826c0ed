//! `Direct` behind a `Cache` that does nothing unless it is told to.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mpb::memory::{Cache, CacheLine, Direct, Map};
use mpb::{Error, Geometry, Rank, Tag};

use crate::rig::{Background, Mpbs, Rig};
use crate::{A, B, next_message, pattern};

/// A private copy of every line, which is never evicted. It does not state its line.
struct WriteBack {
    private: Mpbs,
    shared: Mpbs,
    line_size: usize,
}

impl WriteBack {
    fn view(rig: &Rig, line_size: usize) -> Direct<Mpbs, WriteBack> {
        let (private, shared) = (Mpbs::new(rig.geometry), rig.mpbs.clone());
        Direct::new(private.clone()).with_cache(WriteBack { private, shared, line_size })
    }

    fn copy_lines(&self, words: &[AtomicU32], from: &Mpbs, to: &Mpbs) {
        let Some(first) = words.first() else { return };
        let place = |rank| Some((rank, self.private.mpb(rank).element_offset(first)?));
        let (rank, start) = Rank::all(Rank::LIMIT).find_map(place).unwrap();
        let line = self.line_size / size_of::<u32>();
        for word in start / line * line..(start + words.len()).next_multiple_of(line) {
            to.mpb(rank)[word].store(from.mpb(rank)[word].load(Relaxed), Relaxed);
        }
    }
}

impl Cache for WriteBack {
    fn flush(&self, words: &[AtomicU32]) {
        self.copy_lines(words, &self.private, &self.shared);
    }

    fn invalidate(&self, words: &[AtomicU32]) {
        self.copy_lines(words, &self.shared, &self.private);
    }
}

/// Sends every size up to a few records, which laps the box and reuses each chunk.
fn exchange(line_size: usize, cache_lines: [usize; 2]) {
    let rig = Rig::new(Geometry::scc(2).with_line_size(line_size).with_max_box_depth(4));
    let [mut a, mut b] = [A, B]
        .map(|rank| rig.start_on(WriteBack::view(&rig, cache_lines[rank.index()]), rank))
        .map(Background::finish);
    let sizes = 0..2 * a.eager_limit() + line_size;
    let sent = sizes.clone();
    let sender = rig.spawn(A, move || {
        sent.for_each(|len| a.send(B, Tag(0), &pattern(len, len)[..]).unwrap());
    });
    for len in sizes {
        let context = format!("{len} bytes, lines of {line_size}, caches of {cache_lines:?}");
        assert_eq!(next_message(&mut b, A), Ok(pattern(len, len)), "{context}");
    }
    sender.finish();
}

#[test]
fn every_line_is_flushed_and_invalidated() {
    for line_size in [32, 64, 128] {
        exchange(line_size, [line_size; 2]);
    }
}

/// As when a Cortex-A, with 64-byte lines, talks to a Cortex-M7, with 32.
#[test]
fn a_cache_line_may_be_shorter_than_the_geometrys() {
    for (line_size, cache_lines) in
        [(64, [32, 64]), (64, [64, 32]), (128, [64, 32]), (32, [16, 16]), (32, [4, 32])]
    {
        exchange(line_size, cache_lines);
    }
}

#[test]
fn old_payload_that_looks_like_a_stamp_is_scrubbed_in_the_mpb_too() {
    const MARKER: u32 = 0xfeed_f00d;
    /// What a line adds to a stamp.
    const LINE: u32 = 1 << 21;
    let rig = Rig::new(Geometry::scc(2).with_max_box_depth(4));
    let [mut a, mut b] =
        [A, B].map(|rank| rig.start_on(WriteBack::view(&rig, 32), rank)).map(Background::finish);
    let mut pass = |words: &[u32]| {
        a.try_send(B, Tag(0), words).unwrap();
        assert_eq!(next_message(&mut b, A).map(|it| it.len()), Ok(size_of_val(words)));
        assert_eq!(b.try_probe(A), Err(Error::WouldBlock));
    };
    pass(&[MARKER]);
    let words = rig.mpbs.mpb(B);
    let marker = words.iter().position(|word| word.load(Relaxed) == MARKER).unwrap();
    let first_stamp = words[marker - 2].load(Relaxed);
    // The box's third line then starts as an empty message would there, one lap later.
    pass(&[0, 0, 0, 0, 0, 0, first_stamp.wrapping_add(6 * LINE), 0]);
    (0..4).for_each(|number| pass(&[number]));
}

struct Stating(CacheLine);

impl Cache for Stating {
    fn line(&self) -> CacheLine {
        self.0
    }

    fn flush(&self, _: &[AtomicU32]) {}

    fn invalidate(&self, _: &[AtomicU32]) {}
}

#[test]
fn a_cache_line_that_does_not_divide_the_geometrys_is_refused_by_name() {
    let rig = Rig::new(Geometry::scc(1));
    let refusal = |line| rig.attach(rig.memory().with_cache(Stating(line)), A, Duration::MAX).err();
    for kind in [CacheLine::Whole, CacheLine::Torn] {
        for cache_line in [0, 24, 64] {
            let misfit = Error::CacheLineMisfit { cache_line, line_size: 32 };
            assert_eq!(refusal(kind(cache_line)), Some(misfit));
        }
        assert_eq!([16, 32].map(kind).map(refusal), [None; 2]);
    }
}
