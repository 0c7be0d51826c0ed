//! What a wait needs: a port, news of the peers, and a way to ask for the doorbell.

use crate::{Port, Source, Wait};

pub trait Events {
    type Port: Port;

    fn port(&self) -> &Self::Port;

    fn port_mut(&mut self) -> &mut Self::Port;

    /// Looks for news of `peers` leaving, failing or restarting, and says if there was any.
    fn watch(&mut self, peers: Source) -> bool;

    /// Called once for each call and each idle poll. Now and then it watches a peer, so that a rank
    /// that never sleeps still answers a restart. Says if there was news.
    fn check_liveness(&mut self) -> bool;

    /// Comes just before each poll that follows a pause.
    #[inline(always)]
    fn before_poll(&mut self) {}

    /// Asks peers to ring the doorbell. Poll once more after this, and only then sleep.
    fn enable_notifications(&mut self);

    /// Undoes one `enable_notifications`.
    fn disable_notifications(&mut self);

    /// Comes last before a sleep, whose deadline it may bring forward.
    fn before_sleep(&mut self, wait: &mut Wait);

    /// Whether nobody but the caller could end a wait for `peer`.
    fn is_alone_with(&self, peer: Source) -> bool;
}
