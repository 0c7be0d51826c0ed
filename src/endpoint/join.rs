//! Joining a job without waiting for its other ranks, leaving it, and returning.

use super::handle::Endpoint;
use crate::platform::Memory;
use crate::protocol::{Attachment, ChannelTable, Local, Platform, Route, Topology};
use crate::{Error, Port, Rank};

/// ## Joining
impl<M: Memory, P: Port, T: ChannelTable> Endpoint<Local<M, P, T>> {
    /// As [`attach`](Self::attach), but waits for nobody. It fails only for a wrong argument.
    ///
    /// A rank that has not come, or has yet to answer, is like one that is slow: a call that needs
    /// it waits, and a `try_` call gives [`Error::WouldBlock`]. See [`hotplug`](crate::hotplug).
    pub fn join(
        memory: M,
        channels: T,
        geometry: T::Shape,
        rank: Rank,
        port: P,
    ) -> Result<Self, Error> {
        let mut place = None;
        Self::join_in(&mut place, memory, channels, geometry, rank, port)?;
        Ok(place.expect("joining has filled it"))
    }

    /// As [`join`](Self::join), with the endpoint made in `place`. See [`attach_in`](Self::attach_in).
    pub fn join_in(
        place: &mut Option<Self>,
        memory: M,
        mut channels: T,
        geometry: T::Shape,
        rank: Rank,
        port: P,
    ) -> Result<&mut Self, Error> {
        let layout = Local::<M, P, T>::check(&memory, &mut channels, &geometry, rank)?;
        let platform = Local::new(memory, port, channels, layout, rank);
        let endpoint = place.insert(Endpoint { platform, deadline: None });
        endpoint.platform.join();
        Ok(endpoint)
    }
}

/// ## Leaving and returning
impl<P: Platform> Endpoint<P> {
    /// Tells the peers that this rank has left, and waits for none of them. This endpoint then gives
    /// [`Error::Detached`] until it [rejoins](Self::rejoin). So do its halves, for good, once they have
    /// taken the short messages that had arrived.
    ///
    /// Peers still receive what it has sent, but only until they see it return. What it has not
    /// received is lost. Fails with [`Error::NotLocal`] in a job of several nodes.
    pub fn leave(&mut self) -> Result<(), Error> {
        self.transport().leave()
    }

    /// Joins the job again as a new incarnation, whether or not this rank has [left](Self::leave),
    /// and waits for nobody. Its lanes start empty, and halves must be taken anew. No other thread
    /// may be in a call of an old half, inbox or `Calls` meanwhile, or that lane may stall.
    ///
    /// Fails with [`Error::WouldBlock`] while a request is pending, and with [`Error::NotLocal`] in
    /// a job of several nodes.
    pub fn rejoin(&mut self) -> Result<(), Error> {
        let (ranks, lanes) = (self.ranks(), self.transport().layout().lanes());
        let mut routes =
            lanes.flat_map(|lane| Rank::all(ranks).map(move |peer| Route { peer, lane }));
        // Such a transfer would go on halfway, in a ring that has started again.
        if routes.any(|route| self.platform.is_sending(route) || self.platform.is_receiving(route))
        {
            return Err(Error::WouldBlock);
        }
        self.transport().rejoin()
    }
}
