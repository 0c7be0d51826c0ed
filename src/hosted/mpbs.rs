//! MPBs in a shared mapping, and endpoints on them.

use core::fmt::Debug;
use core::panic::RefUnwindSafe;
use core::sync::atomic::AtomicU32;
use core::time::Duration;
use std::sync::Arc;
use std::{process, thread};

use super::os::system::Mapping;
use super::os::{Controls, Futex};
use crate::HeapChannels;
use crate::memory::{Adjacent, Direct, Map};
use crate::{Endpoint, Error, Exit, Geometry, Local, Port, Rank};

/// What a hosted [`Endpoint`] runs on.
pub type Hosted<P = Futex> = Reach<Node<P>>;

type Node<P> = Local<Direct<MappedMpbs>, P, HeapChannels>;

#[cfg(feature = "link")]
type Reach<Node> = crate::link::Linked<Node, super::udp::Udp, crate::link::HeapPools>;
#[cfg(not(feature = "link"))]
type Reach<Node> = Node;

/// The MPBs of a hosted job, side by side in memory that its ranks share.
#[derive(Clone, Debug)]
pub struct MappedMpbs {
    mapping: Mapping,
    mpb_size: u32,
    /// The one that attached.
    process: u32,
    owner: Arc<dyn Owner>,
}

/// What keeps account of a job's ranks: a launcher's controls, or a claim on a rank of a file.
pub(super) trait Owner: Debug + Send + Sync + RefUnwindSafe {
    /// `None` for a file.
    fn controls(&self) -> Option<&Controls> {
        None
    }
}

impl Owner for Controls {
    fn controls(&self) -> Option<&Controls> {
        Some(self)
    }
}

impl MappedMpbs {
    pub(super) fn new(mapping: Mapping, geometry: Geometry, owner: Arc<dyn Owner>) -> Self {
        MappedMpbs { mapping, mpb_size: geometry.mpb_size() as u32, process: process::id(), owner }
    }

    pub(super) fn attach<P: Port>(
        self,
        port: P,
        geometry: Geometry,
        rank: Rank,
        timeout: Duration,
    ) -> Result<Endpoint<Hosted<P>>, Error> {
        self.endpoint(geometry, |memory, table| {
            Endpoint::attach(memory, table, geometry, rank, port, timeout)
        })
    }

    pub(super) fn join<P: Port>(
        self,
        port: P,
        geometry: Geometry,
        rank: Rank,
    ) -> Result<Endpoint<Hosted<P>>, Error> {
        self.endpoint(geometry, |memory, table| Endpoint::join(memory, table, geometry, rank, port))
    }

    fn endpoint<P: Port>(
        mut self,
        geometry: Geometry,
        make: impl FnOnce(Direct<Self>, HeapChannels) -> Result<Endpoint<Node<P>>, Error>,
    ) -> Result<Endpoint<Hosted<P>>, Error> {
        self.process = process::id();
        let table = HeapChannels::new(geometry);
        let Endpoint { platform, deadline } = make(Direct::new(self).with_widest_copies(), table)?;
        #[cfg(feature = "link")]
        let platform = Hosted::alone(platform);
        Ok(Endpoint { platform, deadline })
    }
}

#[expect(unsafe_code)]
// SAFETY: all clones share the mapping, which lasts as long as any of them.
unsafe impl Map for MappedMpbs {
    #[inline]
    fn mpb(&self, rank: Rank) -> &[AtomicU32] {
        Adjacent::new(self.mapping.words(), self.mpb_size as usize).get(rank)
    }

    #[inline]
    fn start(&self, rank: Rank) -> *const AtomicU32 {
        Adjacent::new(self.mapping.words(), self.mpb_size as usize).start(rank)
    }

    fn is_supervised(&self) -> bool {
        self.owner.controls().is_some()
    }

    fn exit(&self, rank: Rank) -> Option<Exit> {
        (self.process == process::id()).then(|| {
            self.owner.controls().inspect(|controls| controls.note_departure(rank));
            if thread::panicking() { Exit::Failed } else { Exit::Left }
        })
    }
}
