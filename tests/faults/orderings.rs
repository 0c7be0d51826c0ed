//! Orderings that the model check cannot reach, checked in a record of a rank's accesses.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use mpb::calls::{Function, Functions, Targets};
use mpb::memory::{Address, Direct, Location, Memory, RawLocation};
use mpb::ports::{Clock, Doorbell, Halting, Interrupts};
use mpb::{Channels, Endpoint, Instant, Lane, Tag};

use crate::rig::{Mpbs, Rig};
use crate::{A, B, Geometry, Rank, pattern};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Access {
    Load(Rank),
    Copy(Rank),
    Fence,
}

#[derive(Clone)]
struct Recorder(Direct<Mpbs>, Arc<Mutex<Vec<Access>>>);

impl Recorder {
    fn note(&self, access: Access) -> &Direct<Mpbs> {
        self.1.lock().unwrap().push(access);
        &self.0
    }

    #[expect(unsafe_code)]
    fn locate(&self, at: Address) -> RawLocation {
        // SAFETY: the protocol stays within `mpb_len`, which is that of the inner memory.
        unsafe { self.0.mpb(at.rank) }.plus(at.offset as usize)
    }
}

impl Memory for Recorder {
    type Location = Address;

    #[expect(unsafe_code)]
    unsafe fn mpb(&self, rank: Rank) -> Address {
        Address { rank, offset: 0 }
    }

    fn mpb_len(&self, rank: Rank) -> usize {
        self.0.mpb_len(rank)
    }

    fn is_supervised(&self) -> bool {
        false
    }

    fn load(&self, at: Address, order: Ordering) -> u32 {
        self.note(Access::Load(at.rank)).load(self.locate(at), order)
    }

    fn store(&self, at: Address, value: u32, order: Ordering) {
        self.0.store(self.locate(at), value, order);
    }

    fn read(&self, at: Address, into: &mut [u8]) {
        self.note(Access::Copy(at.rank)).read(self.locate(at), into);
    }

    fn write(&self, at: Address, bytes: &[u8]) {
        self.0.write(self.locate(at), bytes);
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

/// A core that is never interrupted.
#[derive(Clone)]
struct Alone;

#[expect(unsafe_code)]
// SAFETY: no handler ever runs.
unsafe impl Interrupts for Alone {
    fn raise(&self, _: Rank) {}

    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        section()
    }

    fn is_masked(&self) -> bool {
        false
    }

    unsafe fn halt(&self) {}
}

impl Clock for Alone {
    fn now(&self) -> Instant {
        Instant::from_nanos(0)
    }

    fn set_alarm(&self, _: Instant) {}
}

/// Otherwise a rank that joins just then may be left out, and yet miss what the caller had written.
#[test]
fn a_call_on_all_ranks_fences_before_it_looks_who_is_present() {
    static NOTHING: Function<()> = Function::new(|_, ()| ());
    static FUNCTIONS: &Functions = &[&NOTHING];
    static DOORBELL: Doorbell = Doorbell::new();
    let (rig, accesses) = (Rig::new(Geometry::scc(2)), Arc::default());
    #[expect(unsafe_code)]
    // SAFETY: one thread uses it.
    let port = unsafe { Halting::new(&DOORBELL, Alone, Alone) };
    let memory = Recorder(rig.memory(), Arc::clone(&accesses));
    let mut ep = Endpoint::join(memory, Channels::<32>::new(), rig.geometry, A, port).unwrap();
    let calls = ep.take_calls::<2>(Lane(0), FUNCTIONS).unwrap();
    accesses.lock().unwrap().clear();
    calls.post(Targets::Others, &NOTHING, ()).unwrap();
    assert_eq!(accesses.lock().unwrap()[..3], [Access::Load(A), Access::Fence, Access::Load(B)]);
}
