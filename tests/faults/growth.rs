//! Work that must grow no faster than the job. It is counted, and not timed.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use mpb::memory::{Direct, Map};
use mpb::{Channels, Endpoint, Geometry, Rank, Source, Tag, Unexpected};

use crate::rig::{Ep, Mpbs, Rig};
use crate::{A, B};

/// Counts the looks at the MPBs.
struct Counting(Mpbs, Rc<Cell<u64>>);

#[expect(unsafe_code)]
// SAFETY: the inner map answers.
unsafe impl Map for Counting {
    fn mpb(&self, rank: Rank) -> &[AtomicU32] {
        self.1.set(self.1.get() + 1);
        self.0.mpb(rank)
    }
}

/// The looks that it takes to receive `count` messages, each by a request with a tag of its own.
fn looks_to_receive_by_tag(count: u16, source: Source, order: fn(u16, u16) -> u16) -> u64 {
    let (rig, looks) = (Rig::new(Geometry::new(2)), Rc::new(Cell::new(0)));
    let memory = Direct::new(Counting(rig.mpbs.clone(), looks.clone()));
    let mut a: Ep<_> =
        Endpoint::join(memory, Channels::new(), rig.geometry, A, rig.port(A)).unwrap();
    let mut b: Ep =
        Endpoint::join(rig.memory(), Channels::new(), rig.geometry, B, rig.port(B)).unwrap();
    (0..2).for_each(|_| _ = (a.present(), b.present()));
    let (mut store, mut slots) = (Unexpected::new([0; 64]), vec![0u16; count.into()]);
    let mut a = a.matching(&mut store);
    let mut requests = a.growing_requests();
    looks.set(0);
    for (tag, slot) in (0..).zip(&mut slots) {
        requests.post_recv_tagged(source, Tag(tag), slot).unwrap();
    }
    for tag in (0..count).map(|index| order(index, count)) {
        b.try_send(A, Tag(tag), &tag).unwrap();
        requests.within(Duration::from_secs(1)).wait_any().unwrap().unwrap().result.unwrap();
    }
    drop(requests);
    assert!(slots.into_iter().eq(0..count));
    looks.get()
}

#[test]
fn ten_times_the_receives_by_tag_take_ten_times_the_looks() {
    let orders: [fn(u16, u16) -> u16; 2] = [|index, _| index, |index, count| count - 1 - index];
    for (source, order) in
        [Source::Any, B.into()].into_iter().flat_map(|it| orders.map(|o| (it, o)))
    {
        let [few, many] = [30, 300].map(|count| looks_to_receive_by_tag(count, source, order));
        assert!(many <= 11 * few, "{few} looks became {many}, from {source}");
    }
}

#[test]
fn receives_that_are_posted_after_their_messages_need_no_room_in_the_store() {
    let ([mut a, mut b], mut slots) = (Rig::new(Geometry::new(2)).attach_all(), [0u16; 100]);
    (0..100u16).rev().for_each(|tag| b.try_send(A, Tag(tag), &tag).unwrap());
    let mut store = Unexpected::new([0; 64]);
    let mut a = a.matching(&mut store);
    let mut requests = a.growing_requests();
    for (tag, slot) in (0..).zip(&mut slots) {
        requests.post_recv_tagged(B, Tag(tag), slot).unwrap();
    }
    requests.finish().unwrap();
    assert!(slots.into_iter().eq(0..100));
}

#[test]
fn a_receive_behind_another_spills_a_stored_message() {
    let [mut a, mut b] = Rig::new(Geometry::new(2)).attach_all();
    let (mut store, [mut first, mut second]) = (Unexpected::new([0; 64]), [0u8; 2]);
    let mut a = a.matching(&mut store);
    let mut requests = a.requests::<2>();
    requests.spill_into(|len| vec![0; len].leak());
    requests.post_recv_tagged(B, Tag(1), &mut first).unwrap();
    b.try_send(A, Tag(2), b"long").unwrap();
    requests.progress();
    let request = requests.post_recv_tagged(B, Tag(2), &mut second).unwrap();
    let done = requests.within(Duration::from_secs(1)).wait(request).unwrap();
    assert_eq!(done.buffer.message(), b"long");
}
