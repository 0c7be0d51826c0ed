//! Orderings that the model check cannot tell from a data race, as the bytes that they guard are
//! thrown away whenever the race happens.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use mpb::Tag;
use mpb::memory::{Address, Direct, Memory};

use crate::rig::{Mpbs, Rig};
use crate::{A, B, Geometry, Rank, pattern};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Access {
    Load(Rank),
    Copy(Rank),
    Fence,
}

struct Recorder(Direct<Mpbs>, Arc<Mutex<Vec<Access>>>);

impl Recorder {
    fn note(&self, access: Access) -> &Direct<Mpbs> {
        self.1.lock().unwrap().push(access);
        &self.0
    }
}

impl Memory for Recorder {
    fn mpb_len(&self, rank: Rank) -> usize {
        self.0.mpb_len(rank)
    }

    fn is_supervised(&self) -> bool {
        false
    }

    fn load(&self, at: Address, order: Ordering) -> u32 {
        self.note(Access::Load(at.rank)).load(at, order)
    }

    fn store(&self, at: Address, value: u32, order: Ordering) {
        self.0.store(at, value, order);
    }

    fn read(&self, at: Address, into: &mut [u8]) {
        self.note(Access::Copy(at.rank)).read(at, into);
    }

    fn write(&self, at: Address, bytes: &[u8]) {
        self.0.write(at, bytes);
    }

    fn fence(&self, order: Ordering) {
        self.note(Access::Fence).fence(order);
    }

    fn flush(&self, _: Address, _: usize) {}

    fn invalidate(&self, _: Address, _: usize) {}
}

/// Otherwise a weakly ordered CPU may look at the sender's header before it has copied the chunk.
#[test]
fn a_chunk_is_copied_before_its_sender_is_found_not_to_have_restarted() {
    let (rig, accesses) = (Rig::new(Geometry::scc(2)), Arc::default());
    let (a, b) = (rig.start(A), rig.start_on(Recorder(rig.memory(), Arc::clone(&accesses)), B));
    let (mut a, mut b, message) = (a.finish(), b.finish(), pattern(0, 1024));
    a.send(B, Tag(0), &message[..]).unwrap();
    b.recv(A, &mut [0u8; 1024]).unwrap();
    let accesses = accesses.lock().unwrap();
    let last_copy = accesses.iter().rposition(|&access| access == Access::Copy(A)).unwrap();
    assert_eq!(accesses[last_copy + 1..][..2], [Access::Fence, Access::Load(A)]);
}
