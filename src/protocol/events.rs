//! What a wait needs: a port, news of the peers, and a way to ask for the doorbell.

use crate::{Port, Source, Wait};

pub trait Events {
    type Port: Port;

    fn port(&self) -> &Self::Port;

    fn port_mut(&mut self) -> &mut Self::Port;

    /// Looks for news of `peers` leaving, failing or restarting, and says if there was any.
    #[inline]
    fn watch(&mut self, _peers: Source) -> bool {
        false
    }

    /// Called once for each call and each idle poll. Now and then it watches a peer, so that a rank
    /// that never sleeps still answers a restart. Says if there was news.
    #[inline]
    fn check_liveness(&mut self) -> bool {
        false
    }

    /// Called for each idle poll, and says if there was news.
    #[inline]
    fn while_idle(&mut self, _polls: u32) -> bool {
        self.check_liveness()
    }

    /// Asks the peers for the doorbell, or takes one such request back. Poll once more after asking,
    /// and only then sleep.
    fn set_asleep(&mut self, is_asleep: bool);

    /// Comes last before a sleep, whose deadline it may bring forward.
    #[inline]
    fn before_sleep(&mut self, wait: &mut Wait) {
        wait.shared = true;
    }

    /// Whether nobody but the caller could end a wait for `peer`.
    #[inline]
    fn is_alone_with(&self, _peer: Source) -> bool {
        false
    }
}
