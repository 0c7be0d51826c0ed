//! One holder's way to its rank's MPBs and doorbells.
#![expect(unsafe_code)]

use super::record::Fault;
use crate::memory::header::{Incarnation, Phase, Presence, Rest, has_header, is_asleep};
use crate::memory::lines::Lines;
use crate::memory::shape::KeptLayout;
use crate::platform::{Location, Memory};
use crate::{Port, Rank};

/// What a node is made of: its memory, its port, and where its layout is kept.
pub(crate) trait Hold {
    type Memory: Memory;
    type Port: Port;
    type Layout: KeptLayout;
}

impl<M: Memory, P: Port, L: KeptLayout> Hold for (M, P, L) {
    type Memory = M;
    type Port = P;
    type Layout = L;
}

pub(crate) type LocationOf<H> = <<H as Hold>::Memory as Memory>::Location;

/// An endpoint, a half and a whole lane each have one, and so share nothing private.
// In this order, as the loads of a Cortex-M0 reach only 32 to 128 bytes from the start.
#[repr(C)]
pub(crate) struct Node<H: Hold> {
    pub rank: Rank,
    /// A mark on a rank that has not answered may be left over from an earlier run. It is not if the
    /// memory was zeroed, or once a live rank has waited for everybody. Nor is one that a running
    /// rank finds, as it has either met that peer or seen its header change.
    pub(super) believes_marks: bool,
    /// How many of the endpoint's waits want the doorbell. The header says *asleep* unless this is 0.
    pub waiters: u16,
    /// What this rank last announced. Its header says so too, unless it is marked or superseded.
    pub presence: Presence,
    /// Where this rank's MPB starts.
    pub ours: LocationOf<H>,
    /// The first rank's flag lines in it.
    pub(super) flag_lines: LocationOf<H>,
    /// The layout's `first_box` for this rank.
    pub(super) first_box: usize,
    pub memory: H::Memory,
    pub layout: H::Layout,
    pub port: H::Port,
}

impl<H: Hold> Node<H> {
    /// One that has announced nothing.
    ///
    /// # Safety
    ///
    /// `memory` has an MPB for each rank of `layout`, of which `rank` is one. Each route, rank and chunk
    /// that the node and its boxes are given exists in `layout`, so all that they resolve is in bounds.
    #[inline]
    pub unsafe fn new(memory: H::Memory, port: H::Port, layout: H::Layout, rank: Rank) -> Self {
        // SAFETY: the caller's promise. The node keeps the memory for as long as the location.
        let (ours, presence) = (unsafe { memory.mpb(rank) }, Presence::NONE);
        let (flag_lines, first_box) = (ours.plus(layout.line_size()), layout.first_box(rank));
        Node {
            rank,
            believes_marks: false,
            waiters: 0,
            presence,
            ours,
            flag_lines,
            first_box,
            memory,
            layout,
            port,
        }
    }

    #[inline]
    pub fn lines(&self) -> Lines<'_, H::Memory> {
        Lines(&self.memory)
    }

    /// Where the MPB of `rank` starts.
    #[inline]
    pub fn mpb(&self, rank: Rank) -> LocationOf<H> {
        debug_assert!(rank.index() < self.layout.ranks());
        // SAFETY: the promise of `new`.
        unsafe { self.memory.mpb(rank) }
    }

    #[inline]
    pub fn ranks(&self) -> impl DoubleEndedIterator<Item = Rank> + Clone + use<H> {
        Rank::all(self.layout.ranks())
    }

    #[inline]
    pub fn incarnation(&self) -> Incarnation {
        self.presence.incarnation()
    }

    #[inline]
    pub fn is_running(&self) -> bool {
        self.presence.phase() == Phase::Running
    }

    /// Whether this rank has neither left, nor been marked, nor attached again.
    #[inline]
    pub fn is_unmarked(&self) -> bool {
        Presence::own(&self.memory, self.ours) == self.presence
    }

    /// Comes before every write, so that a former incarnation of this rank makes none.
    #[inline]
    pub fn check_current(&self) -> Result<(), Fault> {
        let is_current = Presence::own(&self.memory, self.ours).incarnation() == self.incarnation();
        if is_current { Ok(()) } else { Err(Fault::Detached) }
    }

    /// Whether `other` is a hold of the same incarnation, in the same memory and layout.
    pub fn is_same(&self, other: &Self) -> bool {
        let name = |it: &Self| {
            let geometry = it.layout.description().geometry_words();
            (it.ours, it.memory.identity(), it.incarnation(), geometry)
        };
        name(self) == name(other)
    }

    /// Says `rest` in the header, and asks all peers for the doorbell if there are any waiters.
    #[inline]
    pub fn announce_rest(&self, rest: Rest) {
        (rest | Rest::from_bits_retain((self.waiters > 0).into()))
            .announce(&self.memory, self.ours);
    }

    /// Comes between asking for the doorbell and the last look before a sleep.
    #[inline]
    pub fn fence_before_sleep(&self, was_busy: bool) {
        self.lines().signal_before_poll();
        if was_busy {
            // Partner: the `light_fence` with which a producer has skipped its own.
            self.port.heavy_fence();
        }
    }

    /// Notifies the endpoint of `rank`, if it sleeps, of a write that is in no ring.
    pub fn notify_endpoint(&self, rank: Rank) {
        self.lines().signal_before_poll();
        if is_asleep(&self.memory, self.mpb(rank)) && has_header(&self.memory, self.mpb(rank)) {
            self.port.ring(rank);
        }
    }

    #[inline]
    pub fn notify_rank(&self, rank: Rank) {
        notify_rank(&self.memory, &self.port, rank, self.mpb(rank));
    }

    pub fn notify_all(&self) {
        self.ranks().for_each(|rank| self.notify_rank(rank));
    }
}

impl<H: Hold<Memory: Clone, Port: Clone, Layout: Clone>> Node<H> {
    /// A node for another holder.
    #[inline]
    pub fn share(&self) -> Self {
        let (memory, layout, port) = (self.memory.clone(), self.layout.clone(), self.port.clone());
        Node { waiters: 0, memory, layout, port, ..*self }
    }
}

/// Notifies `rank` of a greeting or a change of presence. Any of its halves may be asleep, which its
/// header does not say, so it gets the doorbell whenever it is running.
pub(crate) fn notify_rank<M: Memory>(
    memory: &M,
    port: &impl Port,
    rank: Rank,
    header: M::Location,
) {
    Lines(memory).signal_before_poll();
    let is_running = || Presence::of(memory, header).phase() == Phase::Running;
    if (is_asleep(memory, header) || is_running()) && has_header(memory, header) {
        port.ring(rank);
    }
}
