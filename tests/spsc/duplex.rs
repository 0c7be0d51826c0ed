//! Both sides of a `Duplex`, in turns, on real memory.
#![expect(unsafe_code)]

use std::cell::RefCell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use mpb::memory::{Cache, CacheLine, Coherent, Direct, Uncached};
use mpb::spsc::duplex::{Duplex, Ends, FixedLayout, Mapped, Region, RegionError};
use mpb::spsc::{Error, Notifying, Polling};
use mpb::{Instant, LayoutField, Port, Rank};
use zerocopy::{FromBytes, Immutable, IntoBytes};

type Queues = Duplex<u32, 3, [u8; 5], 1>;

fn garbage(words: usize, seed: u64) -> &'static [AtomicU32] {
    let mut rng = fastrand::Rng::with_seed(seed);
    Vec::from_iter((0..words).map(|_| rng.u32(..).into())).leak()
}

fn mapped(words: &'static [AtomicU32]) -> Mapped<Coherent> {
    Direct::new([words])
}

#[test]
fn a_side_is_not_yet_there_whatever_an_earlier_run_has_left() {
    for (words, is_first) in (0..20).map(|seed| (garbage(Queues::BYTES / 4, seed), seed % 2 == 0)) {
        for run in 0..4 {
            let memory = mapped(words).with_cache(Uncached);
            let open_second = || Queues::second_in(memory, Polling).unwrap();
            let mut second = (!is_first).then(open_second);
            if let Some((replies, orders)) = &mut second {
                assert_eq!(
                    (replies.try_send([0; 5]), orders.try_recv()),
                    (Err(Error::WouldBlock), Err(Error::WouldBlock))
                );
            }
            let (mut orders, mut replies) = Queues::first_in(memory, Polling).unwrap();
            assert_eq!(
                (orders.try_send(0), replies.try_recv()),
                (Err(Error::WouldBlock), Err(Error::WouldBlock))
            );
            let (mut back, mut heard) = second.unwrap_or_else(open_second);

            // A call of either end shows that its side is alive.
            assert_eq!(heard.try_recv(), Err(Error::WouldBlock));
            assert_eq!(
                [1, 2, 3, 4].map(|it| orders.try_send(run + it)),
                [Ok(()), Ok(()), Ok(()), Err(Error::WouldBlock)]
            );
            assert_eq!(
                [back.try_send(*b"hello"), back.try_send(*b"again")],
                [Ok(()), Err(Error::WouldBlock)]
            );
            assert_eq!((heard.try_recv(), orders.try_send(run + 4)), (Ok(run + 1), Ok(())));
            assert_eq!(replies.try_recv(), Ok(*b"hello"));
            back.try_send(*b"stale").unwrap();
        }
    }
}

#[test]
fn each_end_reports_any_number_of_restarts_once_and_drops_what_came_before() {
    let memory = mapped(garbage(Queues::BYTES / 4, 0));
    let (mut orders, mut replies) = Queues::first_in(memory, Polling).unwrap();
    let (mut back, _) = Queues::second_in(memory, Polling).unwrap();
    for restarts in [1, 2, 65_535, 65_536, 65_537] {
        while replies.try_recv() != Err(Error::WouldBlock) {}
        orders.try_send(1).unwrap();
        back.try_send(*b"stale").unwrap();
        let mut heard;
        (back, heard) = (0..restarts)
            .map(|_| Queues::second_in(memory, Polling).unwrap())
            .reduce(|_, last| last)
            .unwrap();
        assert_eq!(heard.try_recv(), Err(Error::WouldBlock));
        assert_eq!([orders.try_send(2), orders.try_send(3)], [Err(Error::Restarted), Ok(())]);
        assert_eq!(
            [replies.try_recv(), replies.try_recv()],
            [Err(Error::Restarted), Err(Error::WouldBlock)]
        );
        assert_eq!([heard.try_recv(), heard.try_recv()], [Ok(3), Err(Error::WouldBlock)]);
    }
}

fn disagree<
    S: FixedLayout,
    R: FixedLayout,
    T: FixedLayout,
    U: FixedLayout,
    D: mpb::spsc::Doorbell,
>(
    field: LayoutField,
    (mut first_out, mut first_in): Ends<S, R, Mapped<Coherent>, Polling>,
    (mut second_out, mut second_in): Ends<T, U, Mapped<Coherent>, D>,
) {
    let errors = [
        first_out.try_send(S::new_zeroed()).err(),
        first_in.try_recv().err(),
        second_out.try_send(T::new_zeroed()).err(),
        second_in.try_recv().err(),
    ];
    assert_eq!(errors, [Some(Error::Mismatch(field)); 4]);
}

macro_rules! sample {
    ($module:ident: $($field:ident: $type:ty),*) => {
        mod $module {
            #[derive(super::FromBytes, super::IntoBytes, super::Immutable)]
            #[repr(C)]
            pub struct Sample { $($field: $type),* }
            mpb::fixed_layout!(Sample { a, b, c });
        }
    };
}

sample!(ours: a: u8, b: u8, c: u16);
sample!(reordered: c: u16, a: u8, b: u8);
sample!(signed: a: u8, b: i8, c: u16);

#[derive(Clone)]
struct Still;

impl Port for Still {
    fn now(&self) -> Instant {
        Instant::from_nanos(0)
    }
}

#[test]
fn images_that_disagree_are_both_told_on_what() {
    macro_rules! with {
        ($field:ident, $second:ty, $doorbell:expr) => {{
            let memory = mapped(garbage(512, 1));
            let first = Duplex::<ours::Sample, 3, u32, 2>::first_in(memory, Polling).unwrap();
            disagree(LayoutField::$field, first, <$second>::second_in(memory, $doorbell).unwrap());
        }};
    }
    with!(ItemType, Duplex<reordered::Sample, 3, u32, 2>, Polling);
    with!(ItemType, Duplex<signed::Sample, 3, u32, 2>, Polling);
    with!(ItemType, Duplex<ours::Sample, 3, f32, 2>, Polling);
    with!(ItemType, Duplex<u32, 3, ours::Sample, 2>, Polling);
    with!(Capacity, Duplex<ours::Sample, 30, u32, 2>, Polling);
    with!(Capacity, Duplex<ours::Sample, 3, u32, 1>, Polling);
    with!(LineSize, Duplex<ours::Sample, 3, u32, 2, 128>, Polling);
    with!(Doorbell, Duplex<ours::Sample, 3, u32, 2>, Notifying::new(Still, Rank(0)));

    let words = garbage(512, 1);
    let sides =
        (Queues::first_in(mapped(words), Polling), Queues::second_in(mapped(words), Polling));
    // Each side's version, as the other reads it.
    [3, 35].into_iter().for_each(|word| _ = words[word].fetch_add(1, Relaxed));
    disagree(LayoutField::Version, sides.0.unwrap(), sides.1.unwrap());
    assert_eq!(
        Error::Mismatch(LayoutField::ItemType).to_string(),
        "the other image has another item type"
    );
}

#[derive(Clone)]
struct WideLines;

impl Cache for WideLines {
    fn line(&self) -> CacheLine {
        CacheLine::Torn(64)
    }

    fn flush(&self, _: &[AtomicU32]) {}

    fn invalidate(&self, _: &[AtomicU32]) {}
}

#[test]
fn a_region_that_does_not_fit_is_refused_by_name() {
    static REGION: Region<1024> = Region::new();
    let at = |offset| (&raw const REGION).cast::<u8>().wrapping_add(offset);
    // SAFETY: the region is this test's.
    let errors = unsafe {
        [
            Queues::between(at(0), at(Queues::BYTES - 4)).first(Coherent, Polling).err(),
            Queues::between(at(16), at(1024)).second(Coherent, Polling).err(),
            Queues::in_region(&REGION).first(WideLines, Polling).err(),
            Queues::between(at(32), at(32 + Queues::BYTES)).first(Coherent, Polling).err(),
        ]
    };
    let too_small = RegionError::TooSmall { len: 316, needed: 320 };
    let misfit = RegionError::CacheLineMisfit { cache_line: 64, line: 32 };
    assert_eq!(
        errors,
        [Some(too_small), Some(RegionError::Misaligned { line: 32 }), Some(misfit), None]
    );
}

#[test]
fn a_peer_that_scribbles_causes_no_panic_and_no_access_outside_the_region() {
    type Uneven = Duplex<[u32; 7], 5, [u32; 7], 5>;
    const WORDS: usize = Uneven::BYTES / 4;
    const OUTSIDE: u32 = 0x5a5a_5a5a;
    let (mut rng, mut received) = (fastrand::Rng::with_seed(0), 0);
    for _ in 0..2000 {
        let words = &*Vec::from_iter((0..2 * WORDS).map(|_| AtomicU32::new(OUTSIDE))).leak();
        words[..WORDS].iter().for_each(|word| word.store(0, Relaxed));
        let (memory, doorbell) = (mapped(&words[..WORDS]), Notifying::new(Still, Rank(0)));
        let mut sides =
            [Uneven::first_in(memory, doorbell.clone()), Uneven::second_in(memory, doorbell)]
                .map(Result::unwrap);
        for _ in 0..60 {
            let (sender, receiver) = &mut sides[rng.usize(..2)];
            match rng.u8(..8) {
                // Credits that are nearly right get the furthest.
                0 => words[[2, 34][rng.usize(..2)]].store(32 * rng.u32(..24), Relaxed),
                1 => _ = words[rng.usize(..WORDS)].fetch_xor(1 << rng.u32(..32), Relaxed),
                2..5 => _ = futures_util::FutureExt::now_or_never(sender.send_async([1; 7])),
                _ => {
                    received += receiver
                        .try_recv()
                        .inspect(|item| assert!(!item.contains(&OUTSIDE)))
                        .map_or(0, |_| 1)
                }
            }
        }
        assert!(words[WORDS..].iter().all(|word| word.load(Relaxed) == OUTSIDE));
    }
    assert!(received > 10_000);
}

/// Lets the other image take a step after each write of this one.
#[derive(Clone)]
struct Interleaved<'s>(&'s RefCell<dyn FnMut() + 's>);

impl Cache for Interleaved<'_> {
    fn flush(&self, _: &[AtomicU32]) {
        self.0.borrow_mut()();
    }

    fn invalidate(&self, _: &[AtomicU32]) {}
}

#[test]
fn an_image_that_opens_with_other_terms_never_passes_for_its_predecessor() {
    type Old = Duplex<[u32; 2], 4, [u32; 2], 4>;
    for writes in 0..24 {
        let memory = mapped(garbage(256, writes));
        let (_, mut receiver) = Old::first_in(memory, Polling).unwrap();
        let (mut sender, _) = Old::second_in(memory, Polling).unwrap();
        assert_eq!(receiver.try_recv(), Err(Error::WouldBlock));
        [[10, 11], [20, 21]].into_iter().for_each(|item| sender.try_send(item).unwrap());
        assert_eq!(receiver.try_recv(), Ok([10, 11]));

        let (mut waiting, mut got) = (0..writes, Vec::new());
        let step =
            RefCell::new(|| _ = waiting.next().ok_or_else(|| got.extend(receiver.try_recv())));
        let memory = memory.with_cache(Interleaved(&step));
        // An update with smaller items, one that moves the slots, and the way back.
        match writes % 2 {
            0 => _ = Duplex::<[u32; 2], 4, u32, 4>::second_in(memory.clone(), Polling).unwrap(),
            _ => {
                _ = Duplex::<[u32; 2], 16, [u32; 2], 4>::second_in(memory.clone(), Polling).unwrap()
            }
        }
        Old::second_in(memory, Polling).unwrap();
        assert!(got.is_empty(), "after {writes} writes: {got:?}");
    }
}

#[test]
fn nothing_is_sent_to_an_image_that_is_writing_other_terms() {
    let memory = mapped(garbage(256, 0));
    let (mut sender, _) = Duplex::<u32, 20, u32, 1>::first_in(memory, Polling).unwrap();
    Duplex::<u32, 20, u32, 1>::second_in(memory, Polling).unwrap();
    sender.try_send(0).unwrap();
    let mut accepted = Vec::new();
    let step = RefCell::new(|| accepted.push(sender.try_send(1).is_ok()));
    Duplex::<f32, 20, u32, 1>::second_in(memory.with_cache(Interleaved(&step)), Polling).unwrap();
    // Its first two writes withdraw its greetings.
    assert!(accepted.len() > 5 && !accepted[1..].contains(&true), "{accepted:?}");
}
