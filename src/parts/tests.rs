//! Each part on its own: one thread, plain memory, and no job.

use core::cell::Cell;
use core::sync::atomic::AtomicU32;
use std::vec::Vec;

use super::chunk_pool::{ChunkName, ChunkPool, Vacancy};
use super::membership::{Membership, Peer};
use super::notifier::{self, Notifier};
use super::peer_state::Health;
use super::record::{Kind, SentFlag};
use super::ring_receiver::{Head, RingReceiver};
use super::ring_sender::{BadCredit, Receipt, RingSender};
use crate::memory::flags::{Position, ReadyFlag, Session, Signals};
use crate::memory::header::{Incarnation, Phase, Presence, is_asleep};
use crate::memory::layout::{LaneId, Layout, Ring, Route};
use crate::memory::lines::Lines;
use crate::platform::{Direct, Map};
use crate::{Geometry, Instant, Port, Rank, Tag};

const A: Rank = Rank(0);
const B: Rank = Rank(1);

struct Mpbs(Vec<Vec<AtomicU32>>);

impl Map for Mpbs {
    fn mpb(&self, rank: Rank) -> &[AtomicU32] {
        &self.0[rank.index()]
    }
}

fn node(geometry: Geometry) -> (Direct<Mpbs>, Layout) {
    let mpb = |_| (0..geometry.mpb_size() / 4).map(|_| AtomicU32::new(0)).collect();
    (Direct::new(Mpbs((0..geometry.ranks()).map(mpb).collect())), Layout::of(geometry).unwrap())
}

fn session(number: u16) -> Session {
    Session::between(Incarnation(1), Incarnation(number))
}

/// Both ends of an open ring from A to B, with lines of 32 bytes.
struct Pair {
    memory: Direct<Mpbs>,
    ring: Ring,
    sender: RingSender,
    receiver: RingReceiver,
}

impl Pair {
    fn new(depth: usize) -> Pair {
        let (memory, layout) = node(Geometry::scc(2).with_max_box_depth(depth));
        let (ring, sender, receiver) =
            (layout.ring(B, A, LaneId::FIRST), RingSender::CLOSED, RingReceiver::CLOSED);
        let mut pair = Pair { memory, ring, sender, receiver };
        pair.receiver.open(&pair.memory, &ring, session(1));
        assert_eq!(pair.read_credit(), Ok(Receipt::Taken));
        pair
    }

    fn read_credit(&mut self) -> Result<Receipt, BadCredit> {
        self.sender.read_credit(&self.memory, &self.ring, session(1))
    }

    fn send(&mut self, kind: Kind, bytes: &[u8]) -> bool {
        let (lines, header) = (
            self.ring.lines_for(bytes.len()),
            (SentFlag::new(Tag(7), true, kind), bytes.len() as u32),
        );
        self.read_credit().unwrap();
        let has_room = self.sender.has_room(lines);
        if has_room {
            self.sender.publish(&self.memory, &self.ring, header, lines, bytes);
        }
        has_room
    }

    fn head(&self) -> Head {
        self.receiver.head(&self.memory, &self.ring)
    }

    fn take(&mut self) -> Option<Vec<u8>> {
        let Head::Record(flag, len) = self.head() else { return None };
        let mut bytes = std::vec![0; len as usize];
        self.receiver.read(&self.memory, &self.ring, &mut bytes);
        if self.receiver.advance(&self.ring, flag.is_first(), self.ring.lines_for(bytes.len()))
            || flag.is_urgent()
        {
            self.receiver.give_credit(&self.memory, &self.ring);
        }
        Some(bytes)
    }
}

#[test]
fn a_ring_keeps_its_order_through_the_wrap_and_is_never_full_once_drained() {
    let mut random = fastrand::Rng::with_seed(1);
    for depth in [1, 2, 8] {
        let mut pair = Pair::new(depth);
        for _ in 0..5000 {
            let mut sent = Vec::new();
            loop {
                let bytes: Vec<u8> =
                    (0..random.usize(..=pair.ring.capacity())).map(|_| random.u8(..)).collect();
                if !pair.send(Kind::Plain, &bytes) {
                    break;
                }
                sent.push(bytes);
            }
            assert!(!sent.is_empty());
            assert_eq!(core::iter::from_fn(|| pair.take()).collect::<Vec<_>>(), sent);
            assert!(matches!(pair.head(), Head::Empty));
        }
    }
}

#[test]
fn old_payload_passes_neither_for_a_record_nor_for_a_cut() {
    for is_cut in [false, true] {
        let mut pair = Pair::new(4);
        // The second line of this record is polled again a lap later.
        let stamp = pair.sender.position().plus(if is_cut { 1 } else { 5 });
        let forged = stamp.to_word() | u32::from(is_cut) << 3;
        let payload = [&[0; 24][..], &forged.to_ne_bytes()].concat();
        for bytes in [&payload[..], &[], &[], &[]] {
            assert!(pair.send(Kind::Plain, bytes));
            assert_eq!(pair.take().as_deref(), Some(bytes));
            assert!(matches!(pair.head(), Head::Empty));
        }
    }
}

#[test]
fn a_cut_needs_no_room_and_ends_with_the_next_record() {
    for records in [1, 2] {
        let mut pair = Pair::new(2);
        (0..records).for_each(|_| assert!(pair.send(Kind::Urgent, b"start")));
        pair.sender.cut(&pair.memory, &pair.ring);
        (0..records).for_each(|_| assert_eq!(pair.take().unwrap(), b"start"));
        assert!(matches!(pair.head(), Head::Cut));
        assert!(pair.send(Kind::Plain, b"next"));
        assert_eq!(pair.take().unwrap(), b"next");
        assert!(matches!(pair.head(), Head::Empty));
    }
}

#[test]
fn a_ring_that_opens_again_shows_nothing_of_the_last_session() {
    for (sent, taken) in (0..4).flat_map(|sent| (0..=sent).map(move |taken| (sent, taken))) {
        let mut pair = Pair::new(4);
        (0..sent).for_each(|_| assert!(pair.send(Kind::Plain, b"old")));
        (0..taken).for_each(|_| assert!(pair.take().is_some()));
        pair.receiver.open(&pair.memory, &pair.ring, session(2));
        assert!(pair.send(Kind::Plain, b"late"), "by a sender that has not noticed");
        assert_eq!(pair.read_credit(), Ok(Receipt::Pending));
        assert!(matches!(pair.head(), Head::Empty));

        let (Pair { memory, ring, .. }, mut sender) = (&pair, RingSender::CLOSED);
        assert!(!sender.has_room(1));
        sender.read_credit(memory, ring, session(2)).unwrap();
        sender.publish(memory, ring, (SentFlag::new(Tag(0), true, Kind::Plain), 3), 1, &b"new"[..]);
        assert_eq!((pair.take().unwrap(), pair.take()), (b"new".into(), None));
    }
}

#[test]
fn a_ring_does_not_open_on_garbage_that_looks_like_its_first_record() {
    let (memory, layout) = node(Geometry::scc(2));
    let (ring, mut receiver) = (layout.ring(B, A, LaneId::FIRST), RingReceiver::CLOSED);
    let first = Position::ZERO.plus(ring.depth);
    memory.signal(ring.line(first), first.to_word());
    receiver.open(&memory, &ring, session(1));
    assert!(!matches!(receiver.head(&memory, &ring), Head::Record(..)));
}

#[test]
fn a_refusal_counts_only_for_the_message_that_was_begun() {
    let mut pair = Pair::new(8);
    assert!(pair.send(Kind::Urgent, b"first") && pair.take().is_some());
    pair.receiver.set(Signals::REFUSING, true);
    pair.receiver.give_credit(&pair.memory, &pair.ring);
    assert_eq!(pair.read_credit(), Ok(Receipt::Refused));
    assert!(pair.send(Kind::Urgent, b"again"));
    assert_eq!(pair.read_credit(), Ok(Receipt::Pending));
    pair.take();
    assert_eq!(pair.read_credit(), Ok(Receipt::Taken));
}

#[test]
fn credit_for_lines_that_were_never_sent_is_refused() {
    let mut pair = Pair::new(8);
    let ahead = ReadyFlag::new(session(1), pair.sender.position().plus(1));
    pair.memory.signal(pair.ring.ready, ahead.0);
    assert_eq!(pair.read_credit(), Err(BadCredit));
}

#[test]
fn the_last_chunk_is_kept_from_a_peer_that_has_all_the_others() {
    let layout = Layout::of(Geometry::scc(3)).unwrap();
    let [slow, other] = [B, Rank(2)].map(|peer| Route { peer, lane: LaneId::FIRST });
    let (mut pool, last) = (ChunkPool::ALL_FREE, layout.chunks() as u8 - 1);
    for index in 0..last {
        assert_eq!(pool.vacancy(slow, &layout), Vacancy::Free(index));
        pool.lend(index, slow, Position::ZERO.plus(index.into()));
    }
    assert_eq!(pool.vacancy(slow, &layout), Vacancy::ComingBack);
    assert_eq!(pool.vacancy(other, &layout), Vacancy::Free(last));

    pool.reclaim(other, Position::ZERO, 0);
    pool.reclaim(slow, Position::ZERO.plus(1), u16::from(last) - 1);
    assert_eq!([pool.borrower(0), pool.borrower(1)], [None, Some(slow)]);
}

#[test]
fn a_chunk_name_outside_the_chunks_is_refused() {
    let layout = Layout::of(Geometry::scc(2)).unwrap();
    let (chunks, size) = (layout.chunks() as u8, layout.chunk_size());
    for (index, len, exists) in
        [(chunks - 1, size, true), (chunks, 1, false), (0, 0, false), (0, size + 1, false)]
    {
        let name = ChunkName { index, len };
        assert_eq!(ChunkName::from_word(name.to_word(), &layout), exists.then_some(name));
    }
}

/// One rank's membership, and what it knows of the other rank.
struct Member(Membership, Peer);

impl Member {
    fn begin(memory: &Direct<Mpbs>, layout: &Layout, rank: Rank) -> Member {
        let mut member =
            Member(Membership::new(rank), Peer::before(Presence::of(memory, rank.next(2))));
        member.0.begin(memory, layout);
        member
    }

    fn watch(&mut self, memory: &Direct<Mpbs>, layout: &Layout) -> Health {
        let (other, Member(me, peer)) = (self.0.rank().next(2), &mut *self);
        if let Some(seen) = me.look(memory, layout, other, peer)
            && me.update(peer, &seen)
        {
            me.greet(memory, layout, other, peer);
        }
        peer.state.health()
    }
}

#[test]
fn a_peer_is_up_once_it_has_greeted_this_incarnation_and_no_earlier() {
    let (memory, layout) = node(Geometry::scc(2));
    // The second run finds all that the first has left.
    for _ in 0..2 {
        let mut a = Member::begin(&memory, &layout, A);
        assert!(a.watch(&memory, &layout) < Health::Up);
        let mut b = Member::begin(&memory, &layout, B);
        assert_eq!(b.watch(&memory, &layout), Health::Joining);
        assert_eq!([a.watch(&memory, &layout), b.watch(&memory, &layout)], [Health::Up; 2]);
        b.0.enter(&memory, Phase::Left);
        assert_eq!(a.watch(&memory, &layout), Health::Left);
    }
}

#[test]
fn neither_a_mark_nor_a_later_incarnation_is_written_over() {
    let (memory, layout) = node(Geometry::scc(2));
    let Member(mut old, _) = Member::begin(&memory, &layout, A);
    Presence::of(&memory, A).in_phase(Phase::Failed).announce(&memory, A);
    old.enter(&memory, Phase::Running);
    assert_eq!(Presence::of(&memory, A).phase(), Phase::Failed);

    let Member(new, _) = Member::begin(&memory, &layout, A);
    old.enter(&memory, Phase::Left);
    assert!(!old.is_current(&memory) && new.is_unmarked(&memory));
}

/// Counts rings, and has an asymmetric fence.
#[derive(Default)]
struct Bell(Cell<u32>);

impl Port for Bell {
    fn now(&self) -> Instant {
        unreachable!("no part reads a clock")
    }

    fn ring(&self, _: Rank) {
        self.0.update(|rings| rings + 1);
    }

    fn light_fence(&self) -> bool {
        true
    }
}

#[test]
fn a_rank_is_rung_for_as_long_as_any_of_its_waits_asks() {
    let ((memory, layout), bell, mut notifier) =
        (node(Geometry::scc(2)), Bell::default(), Notifier::AWAKE);
    Membership::new(A).begin(&memory, &layout);
    notifier.enable(&memory, A, false);
    notifier.enable(&memory, A, false);
    for rings in [1, 2, 2] {
        notifier::after_write(&memory, &bell, A);
        assert_eq!(bell.0.get(), rings);
        notifier.disable(&memory, A);
    }
    assert!(!is_asleep(&memory, A));
}

#[test]
fn a_receiver_is_busy_only_after_many_credits_with_no_wait() {
    let ((memory, _), bell, mut notifier) =
        (node(Geometry::scc(2)), Bell::default(), Notifier::AWAKE);
    assert_eq!((0..20).filter(|_| notifier.count_credit(&bell)).count(), 5);
    assert!(notifier.stop_being_busy(&bell) && !notifier.stop_being_busy(&bell));
    notifier.enable(&memory, A, false);
    assert!(!(0..20).any(|_| notifier.count_credit(&bell)));
}

#[test]
fn a_burst_rings_a_waiting_half_once_and_so_does_its_credit() {
    let (mut pair, bell) = (Pair::new(8), Bell::default());
    pair.receiver.set(Signals::WAITING, true);
    pair.receiver.give_credit(&pair.memory, &pair.ring);
    for _ in 0..8 {
        let position = pair.sender.position();
        assert!(pair.send(Kind::Plain, b"log"));
        notifier::after_record((&pair.memory, &pair.memory), &bell, &pair.ring, position);
    }
    assert_eq!(bell.0.take(), 1);

    pair.sender.await_credit(&pair.memory, &pair.ring);
    while let Head::Record(flag, _) = pair.head() {
        pair.receiver.advance(&pair.ring, flag.is_first(), 1);
        let former = pair.receiver.give_credit(&pair.memory, &pair.ring);
        notifier::after_credit(&pair.memory, &bell, &pair.ring, former);
    }
    assert_eq!(bell.0.get(), 1);
}
