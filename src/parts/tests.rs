//! Both ends of a lane in one thread, over plain memory, so that a test fixes the order of all steps.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;
use core::{iter, mem};
use std::sync::Arc;
use std::vec::Vec;

use super::chunk_pool::ChunkPool;
use super::membership::session;
use super::peer_state::Health;
use super::record::{Decision, Fault, Label, Place, Receipt, Record};
use super::{Ends, LINE};
use crate::memory::header::Incarnation;
use crate::memory::header::Phase;
use crate::memory::layout::{LaneId, Layout, Route, WORD};
use crate::platform::{Adjacent, Cache, Coherent, Direct, Map};
use crate::protocol::events::Events;
use crate::protocol::transport::{Receive, Transmit};
use crate::ring::{Kind, Position, Producer, Ring, Signals};
use crate::{Bare, Channels, Endpoint, Error, Exit, Geometry, Instant, Port, Rank, Tag};

const A: Rank = Rank(0);
const B: Rank = Rank(1);
const TO_A: Route = Route { peer: A, lane: LaneId::FIRST };
const TO_B: Route = Route { peer: B, lane: LaneId::FIRST };
const GEOMETRY: Geometry = Geometry::scc(2).with_services(&[]);
const EMPTY: Result<(), Fault> = Err(Fault::WouldBlock);
const CUT: Result<(), Fault> = Err(Fault::Aborted);
const URGENT: Label = Label { tag: Tag(7), kind: Kind::URGENT };

/// Counts the doorbells that it sends and its heavy fences.
#[derive(Clone, Default)]
struct Bell(Arc<[AtomicU32; 2]>);

impl Bell {
    fn take_doorbells(&self) -> u32 {
        self.0[0].swap(0, Relaxed)
    }

    fn take_heavy_fences(&self) -> u32 {
        self.0[1].swap(0, Relaxed)
    }
}

impl Port for Bell {
    fn now(&self) -> Instant {
        unreachable!("no part reads a clock")
    }

    fn ring(&self, _: Rank) {
        self.0[0].fetch_add(1, Relaxed);
    }

    fn light_fence(&self) -> bool {
        true
    }

    fn heavy_fence(&self) {
        self.0[1].fetch_add(1, Relaxed);
    }
}

type End<'m> = Endpoint<Bare<'m, Bell, { GEOMETRY.channels() }>>;

/// Two MPBs, whose rings have so many lines of 32 bytes.
struct Mpbs(Vec<AtomicU32>, Geometry);

impl Mpbs {
    fn new(depth: usize) -> Mpbs {
        let words = (0..GEOMETRY.bytes() / WORD).map(|_| AtomicU32::new(0));
        Mpbs(words.collect(), GEOMETRY.with_max_box_depth(depth))
    }

    fn memory(&self) -> Direct<Adjacent<'_>> {
        Direct::new(Adjacent::new(&self.0, GEOMETRY.mpb_size()))
    }

    fn join(&self, rank: Rank) -> End<'_> {
        Endpoint::join(self.memory(), Channels::new(), self.1, rank, Bell::default()).unwrap()
    }

    fn pair(&self) -> (End<'_>, End<'_>) {
        let (mut a, mut b) = (self.join(A), self.join(B));
        assert_eq!([health(&mut a, B), health(&mut b, A)], [Health::Up; 2]);
        assert_eq!(receipt(&mut a), Ok(Receipt::Taken));
        (a, b)
    }

    fn words(&self) -> Vec<u32> {
        self.0.iter().map(|word| word.load(Relaxed)).collect()
    }
}

fn health(ep: &mut End<'_>, peer: Rank) -> Health {
    ep.transport().watch_peer(peer);
    ep.transport().peer(peer).state.health
}

fn position(a: &mut End<'_>) -> Position {
    a.transport().peer(B).producer.position()
}

fn send(a: &mut End<'_>, label: Label, bytes: &[u8]) {
    receipt(a).unwrap();
    assert_eq!(a.transport().send(TO_B, label, bytes), Some(bytes.len() as u32));
}

fn receipt(a: &mut End<'_>) -> Result<Receipt, Fault> {
    a.transport().refresh(TO_B).map(|()| a.transport().receipt(TO_B))
}

fn head(b: &mut End<'_>) -> Result<(), Fault> {
    b.transport().head(TO_A).map(drop)
}

fn take(b: &mut End<'_>) -> Option<Vec<u8>> {
    let mut bytes = [0; 256];
    let got = b.try_recv(A, &mut bytes).inspect_err(|error| assert_eq!(*error, Error::WouldBlock));
    got.ok().map(|envelope| bytes[..envelope.len].into())
}

/// Sends `count` messages of one line, and checks that nothing else shows before, between or after them.
fn pass_lines(a: &mut End<'_>, b: &mut End<'_>, count: u8) {
    for number in 0..count {
        assert!(matches!(head(b), EMPTY), "{:?} before {number}", head(b));
        a.try_send(B, Tag(0), &number).unwrap();
        assert_eq!(take(b).unwrap(), [number]);
    }
    assert!(matches!(head(b), EMPTY), "{:?} at the end", head(b));
}

/// What to add to a position for each stamp of the next two laps: a record's, and one with all marks.
fn forgeries(depth: u32) -> impl Iterator<Item = u32> + Clone {
    (0..=2 * depth).flat_map(|lines| [lines * LINE, lines * LINE + Position::SLOT - 1])
}

#[test]
fn a_ring_keeps_its_order_through_the_wrap_and_is_never_full_once_drained() {
    let mut random = fastrand::Rng::with_seed(1);
    for mpbs in [1, 2, 8].map(Mpbs::new) {
        let (mut a, mut b) = mpbs.pair();
        let limit = a.eager_limit();
        for _ in 0..2500 {
            let sent: Vec<Vec<u8>> =
                iter::repeat_with(|| (0..random.usize(..=limit)).map(|_| random.u8(..)).collect())
                    .take_while(|bytes: &Vec<u8>| a.try_send(B, Tag(7), &bytes[..]).is_ok())
                    .collect();
            assert!(!sent.is_empty());
            assert_eq!(iter::from_fn(|| take(&mut b)).collect::<Vec<_>>(), sent);
            assert!(matches!(head(&mut b), EMPTY));
        }
    }
}

#[test]
fn old_payload_passes_neither_for_a_record_nor_for_a_cut() {
    for (before, forgery) in (0..9).flat_map(|before| forgeries(4).map(move |it| (before, it))) {
        let mpbs = Mpbs::new(4);
        let (mut a, mut b) = mpbs.pair();
        pass_lines(&mut a, &mut b, before);
        let payload = position(&mut a).plus(forgery).word().to_ne_bytes().repeat(14);
        a.try_send(B, Tag(0), &payload[..]).unwrap();
        assert_eq!(take(&mut b), Some(payload));
        pass_lines(&mut a, &mut b, 9);
    }
}

#[test]
fn lines_that_were_reserved_and_never_delivered_pass_neither_for_a_record_nor_for_a_cut() {
    #[derive(Clone, Copy)]
    enum Fate {
        Dropped,
        Forgotten,
        Truncated(usize),
    }
    use Fate::*;

    for fate in [Dropped, Forgotten, Truncated(0), Truncated(24), Truncated(28)] {
        for (before, forgery) in
            [0, 3, 6, 13].iter().flat_map(|&n| iter::repeat(n).zip(forgeries(8)))
        {
            let mpbs = Mpbs::new(8);
            let (mut a, mut b) = mpbs.pair();
            pass_lines(&mut a, &mut b, before);
            let payload = position(&mut a).plus(forgery).word().to_ne_bytes().repeat(30);
            let mut reservation = a.try_reserve(B, payload.len()).unwrap();
            reservation.write(0, &payload[..]).unwrap();
            match fate {
                Dropped => drop(reservation),
                Forgotten => _ = mem::ManuallyDrop::new(reservation),
                Truncated(len) => {
                    reservation.truncate(len);
                    reservation.deliver(Tag(0)).unwrap();
                    assert_eq!(take(&mut b).unwrap(), payload[..len]);
                }
            }
            pass_lines(&mut a, &mut b, 10);
        }
    }
}

#[test]
fn a_cut_needs_no_room_and_ends_with_the_next_record() {
    for records in [1, 2] {
        let mpbs = Mpbs::new(2);
        let (mut a, mut b) = mpbs.pair();
        (0..records).for_each(|_| send(&mut a, URGENT, b"start"));
        a.transport().cut(TO_B);
        (0..records).for_each(|_| assert_eq!(take(&mut b).unwrap(), b"start"));
        assert!(matches!(head(&mut b), CUT));
        a.try_send(B, Tag(0), b"next").unwrap();
        assert_eq!(take(&mut b).unwrap(), b"next");
        assert!(matches!(head(&mut b), EMPTY));
    }
}

#[test]
fn a_cut_outlasts_the_scrubbing_that_follows_a_credit() {
    // Records of two lines leave lines to scrub. The last two cases fill the ring.
    for (len, records) in [(5, 1), (40, 1), (5, 3), (5, 4), (40, 2)] {
        for before in 0..6 {
            let mpbs = Mpbs::new(4);
            let (mut a, mut b) = mpbs.pair();
            for len in iter::once(40).chain(iter::repeat_n(1, before)) {
                send(&mut a, URGENT, &[0; 40][..len]);
                take(&mut b).unwrap();
            }
            (0..records).for_each(|_| send(&mut a, URGENT, &[0; 40][..len]));
            a.transport().cut(TO_B);
            for _ in 0..records {
                assert_eq!(receipt(&mut a), Ok(Receipt::Pending));
                take(&mut b).unwrap();
            }
            assert_eq!(receipt(&mut a), Ok(Receipt::Taken));
            assert!(matches!(head(&mut b), CUT), "{records} of {len} after {before}");
        }
    }
}

#[test]
fn a_ring_that_opens_again_shows_nothing_of_the_last_session() {
    for (sent, taken) in (0..4).flat_map(|sent| (0..=sent).map(move |taken| (sent, taken))) {
        let mpbs = Mpbs::new(4);
        let (mut a, mut b) = mpbs.pair();
        (0..sent).for_each(|_| a.try_send(B, Tag(0), b"old").unwrap());
        (0..taken).for_each(|_| assert!(take(&mut b).is_some()));
        b.rejoin().unwrap();

        // The sender looked at its peer just before that.
        let (mut channel, node) = (*a.transport().peer(B), &a.transport().node);
        let outbox = node.outbox(TO_B);
        assert!(channel.send_at_once(node.on(&outbox), Tag(0), &b"late"[..]));
        assert_eq!(channel.read_credit(node.on(&outbox)), Ok(0));
        assert_eq!(channel.receipt(node.on(&outbox)), Receipt::Pending);
        assert!(matches!(head(&mut b), EMPTY));

        assert_eq!(a.try_send(B, Tag(0), b"new"), Err(Error::Restarted(B)));
        pass_lines(&mut a, &mut b, 5);
    }
}

/// A cache that holds nothing, but for which mpb takes the paths of one that is not coherent.
#[derive(Clone, Copy)]
struct Transparent;

impl Cache for Transparent {
    fn flush(&self, _: &[AtomicU32]) {}

    fn invalidate(&self, _: &[AtomicU32]) {}
}

/// A half is held up just before it writes, while its endpoint greets more incarnations than there are
/// sessions. Its record lands in each of them in turn.
fn hold_up_a_half(mpbs: &Mpbs, cache: impl Cache + Copy, warm_up: usize) {
    let join = |rank| {
        let (memory, table) = (mpbs.memory().with_cache(cache), Channels::<2>::new());
        Endpoint::join(memory, table, mpbs.1.with_user_lanes(1), rank, Bell::default()).unwrap()
    };
    let (mut a, mut b) = (join(A), join(B));
    let (bytes, buffer) = (&[0xffu8; 64][..a.eager_limit().min(64)], &mut [0u8; 64]);
    a.transport().watch_peer(B);
    b.transport().watch_peer(A);
    for _ in 0..warm_up {
        a.try_send(B, Tag(0), bytes).unwrap();
        b.try_recv(A, buffer).unwrap();
    }
    a.transport().refresh(TO_B).unwrap();
    let held = a.transport().channel(TO_B).take(Ends::SENDER);
    for returns in 1..=u32::from(u16::MAX) + 2 {
        b.rejoin().unwrap();
        a.transport().watch_peer(B);
        b.transport().watch_peer(A);
        let (node, outbox) = (a.transport().node.share(), a.transport().node.outbox(TO_B));
        let line = node.on(&outbox).slot(held.producer.position());
        let unwritten = node.lines().glance(line);
        assert!({ held }.send_at_once(node.on(&outbox), Tag(0), &b"late"[..]));
        assert_eq!(b.try_recv(A, buffer), Err(Error::WouldBlock), "after {returns} returns");
        node.lines().scrub(line, unwritten);
    }
}

#[test]
fn a_send_that_is_held_up_stays_void_when_the_incarnations_wrap() {
    for (depth, warm_up) in [(1, 0), (1, 1), (8, 0), (8, 4)] {
        hold_up_a_half(&Mpbs::new(depth), Coherent, warm_up);
        hold_up_a_half(&Mpbs::new(depth), Transparent, warm_up);
    }
}

/// A launcher's MPBs, behind a cache that refuses to reach past their flag lines.
#[derive(Clone, Copy)]
struct Untouched<'m>(&'m Mpbs);

#[expect(unsafe_code)]
// SAFETY: the MPBs stay where they are while they are borrowed.
unsafe impl Map for Untouched<'_> {
    fn mpb(&self, rank: Rank) -> &[AtomicU32] {
        Adjacent::new(&self.0.0, GEOMETRY.mpb_size()).get(rank)
    }

    fn is_supervised(&self) -> bool {
        true
    }
}

impl Cache for Untouched<'_> {
    fn flush(&self, words: &[AtomicU32]) {
        let offset = (words.as_ptr().addr() - self.0.0.as_ptr().addr()) % GEOMETRY.mpb_size();
        assert!(offset < Layout::of(self.0.1).unwrap().first_box(A), "byte {offset} is touched");
    }

    fn invalidate(&self, words: &[AtomicU32]) {
        self.flush(words);
    }
}

/// Or each process of a large job would make a page resident for each of its rings.
#[test]
fn joining_over_a_launchers_zeros_touches_no_ring() {
    let mpbs = Mpbs::new(8);
    let memory = Direct::new(Untouched(&mpbs)).with_cache(Untouched(&mpbs));
    for rank in [A, B] {
        Endpoint::join(memory, Channels::<2>::new(), mpbs.1, rank, Bell::default()).unwrap();
    }
}

#[test]
fn a_ring_does_not_open_on_garbage_that_looks_like_its_first_record() {
    let (model, mpbs) = (Mpbs::new(8), Mpbs::new(8));
    let (mut a, _b) = model.pair();
    let before = model.words();
    a.try_send(B, Tag(7), b"ghost").unwrap();
    for ((word, before), after) in mpbs.0.iter().zip(before).zip(model.words()) {
        word.store(if before == after { 0 } else { after }, Relaxed);
    }
    let (mut a, mut b) = mpbs.pair();
    assert_eq!(take(&mut b), None);
    a.try_send(B, Tag(7), b"real").unwrap();
    assert_eq!(take(&mut b).unwrap(), b"real");
}

#[test]
fn a_refusal_or_a_rejection_counts_only_for_the_message_that_was_begun() {
    for (decision, expected) in
        [(Decision::Refuse, Receipt::Refused), (Decision::Reject, Receipt::Rejected)]
    {
        let mpbs = Mpbs::new(8);
        let (mut a, mut b) = mpbs.pair();
        send(&mut a, URGENT, b"first");
        take(&mut b).unwrap();
        send(&mut a, Label { kind: Kind::NEXT_PIECE, ..URGENT }, b"rest");
        let record = b.transport().head(TO_A).unwrap();
        assert!(b.transport().pass(TO_A, &record, decision, &mut []));
        assert_eq!(receipt(&mut a), Ok(expected));
        send(&mut a, URGENT, b"again");
        assert_eq!(receipt(&mut a), Ok(Receipt::Pending));
        take(&mut b).unwrap();
        assert_eq!(receipt(&mut a), Ok(Receipt::Taken));
    }
}

#[test]
fn credit_for_lines_that_were_never_sent_is_refused() {
    let mpbs = Mpbs::new(8);
    let (mut a, _b) = mpbs.pair();
    let (ahead, node) = (position(&mut a).plus(LINE), &a.transport().node);
    node.lines().signal(node.on(&node.outbox(TO_B)).flag(), ahead.word());
    assert_eq!(receipt(&mut a), Err(Fault::Corrupt));
}

#[test]
fn the_last_chunk_is_kept_from_a_peer_that_has_all_the_others() {
    let layout = Layout::of(Geometry::scc(3)).unwrap();
    let [slow, other] = [B, Rank(2)].map(|peer| Route { peer, lane: LaneId::FIRST });
    let (mut pool, last) = (ChunkPool::ALL_FREE, layout.chunks() - 1);
    for index in 0..last {
        assert_eq!(pool.vacancy(slow, &layout), Some(Place(index + 1)));
        pool.lend(index, slow, index as u16 + 1);
    }
    assert_eq!(pool.vacancy(slow, &layout), None);
    assert_eq!(pool.vacancy(other, &layout), Some(Place(last + 1)));

    pool.repay(other, last as u16);
    pool.repay(slow, 1);
    assert_eq!([0, 1].map(|index| pool.loan(index).lines > 0), [false, true]);
}

#[test]
fn a_record_reaches_outside_neither_the_chunks_nor_its_ring() {
    let layout = Layout::of(GEOMETRY).unwrap();
    let (chunks, size) = (layout.chunks(), layout.chunk_size());
    let decode = |kind, low: usize, remaining: usize| {
        let read = |offset| if offset == WORD { low as u32 } else { remaining as u32 };
        Record::decode(kind, read, &layout, 56).map(|record| (record.place, record.len))
    };
    let last = Some((Place(chunks), size));
    assert_eq!([size, size + 1].map(|len| decode(Kind::FIRST_PIECE, chunks, len)), [last; 2]);
    assert_eq!([chunks + 1, 257].map(|name| decode(Kind::NEXT_PIECE, name, 1)), [None; 2]);
    assert_eq!(decode(Kind::NEXT_PIECE, 0, size), Some((Place::INLINE, 52)));
    assert_eq!([56, 57].map(|len| decode(Kind::PLAIN, len, 0)), [Some((Place::INLINE, 56)), None]);
}

#[test]
fn a_peer_is_up_once_it_has_greeted_this_incarnation_and_no_earlier() {
    let mpbs = Mpbs::new(8);
    // Each run finds all that the one before has left.
    for leaves in [false, true, true] {
        let mut a = mpbs.join(A);
        assert_ne!(health(&mut a, B), Health::Up);
        let mut b = mpbs.join(B);
        assert_eq!(health(&mut b, A), Health::Joining);
        assert_eq!([health(&mut a, B), health(&mut b, A)], [Health::Up; 2]);
        if leaves {
            b.leave().unwrap();
            assert_eq!(health(&mut a, B), Health::Left);
        }
        mem::forget((a, b));
    }
}

#[test]
fn neither_a_mark_nor_a_later_incarnation_is_written_over() {
    let mpbs = Mpbs::new(8);
    let mut old = mpbs.join(A);
    let old = &mut old.transport().node;
    crate::mark(&mpbs.memory(), mpbs.1, A, &Bell::default(), Exit::Failed);
    old.enter(Phase::Running, false);
    assert_eq!(old.presence_of(A).phase(), Phase::Failed);

    let mut new = mpbs.join(A);
    old.enter(Phase::Left, false);
    assert!(old.check_current().is_err() && new.transport().node.is_unmarked());
}

#[test]
fn a_rank_is_notified_for_as_long_as_any_of_its_waits_asks() {
    let mpbs = Mpbs::new(8);
    let (mut a, mut b) = mpbs.pair();
    (0..2).for_each(|_| b.transport().set_asleep(true));
    a.port().take_doorbells();
    for doorbells in [1, 1, 0] {
        a.try_send(B, Tag(0), &()).unwrap();
        assert_eq!(a.port().take_doorbells(), doorbells);
        b.transport().set_asleep(false);
    }
}

#[test]
fn a_receiver_is_busy_only_after_many_credits_with_no_wait() {
    let mpbs = Mpbs::new(8);
    let (mut a, mut b) = mpbs.pair();
    let mut is_busy_after_credit = |b: &mut End<'_>| {
        send(&mut a, URGENT, b"");
        take(b).unwrap();
        let node = &a.transport().node;
        Producer::flag(node.on(&node.outbox(TO_B))).has(Signals::BUSY)
    };
    assert_eq!((0..20).filter(|_| is_busy_after_credit(&mut b)).count(), 5);
    for heavy_fences in [1, 0] {
        b.transport().set_asleep(true);
        assert_eq!(b.port().take_heavy_fences(), heavy_fences);
    }
    assert!(!(0..20).any(|_| is_busy_after_credit(&mut b)));
}

#[test]
fn a_burst_notifies_a_waiting_half_once_and_so_does_its_credit() {
    let mpbs = Mpbs::new(8);
    let (mut a, mut b) = mpbs.pair();
    b.transport().peer(A).consumer.set(Signals::WAITING, true);
    let (mut channel, node) = (*b.transport().peer(A), &b.transport().node);
    channel.give_credit(node.on(&node.inbox(TO_A)));
    _ = (a.port().take_doorbells(), b.port().take_doorbells());
    (0..8).for_each(|_| a.try_send(B, Tag(0), b"log").unwrap());
    assert_eq!(a.port().take_doorbells(), 1);

    let (mut channel, node) = (*a.transport().peer(B), &a.transport().node);
    assert!(!channel.await_credit(node.on(&node.outbox(TO_B))));
    assert_eq!(iter::from_fn(|| take(&mut b)).count(), 8);
    assert_eq!(b.port().take_doorbells(), 1);
}

#[test]
fn no_two_incarnations_have_the_session_of_a_peer_that_is_not_met() {
    let sessions = [0xfffe, 0xffff, 1].map(|it| session(Incarnation(1), Incarnation(it)).0);
    assert_eq!(sessions, [0xffff, 1 << 15, 2]);
}
