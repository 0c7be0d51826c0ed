//! The receiving direction of one lane, from all ranks.

use core::fmt;

use super::drain::{BUDGET, Deliverable, Drain, LaneOf, Room};
use crate::endpoint::halves::{
    Half,
    sealed::{GivenUp, Restore},
};
use crate::on_drop::OnDrop;
use crate::parts::Ends;
use crate::platform::event::Event;
use crate::protocol::Decision;
use crate::protocol::local::whole_lane::{PerPeer, WholeLane};
use crate::{Endpoint, Envelope, Error, Lane, Port, Rank, Receivable};

/// What any rank sends to this one on a lane, for the doorbell's handler to take. See
/// [`Endpoint::take_inbox`].
///
/// It is `Sync`, so a static can hold it for the handler and for the code that it interrupts.
/// Dropping it tells nobody, and the lane stays taken.
pub struct Inbox<P: Deliverable, const RANKS: usize>(Drain<P, Latest, RANKS>);

/// What became of a sender's latest record.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Latest {
    Taken,
    /// It was part of a message that is too long.
    Discarded,
    Corrupt,
}

impl<L> PerPeer<L> for Latest {
    const ENDS: Ends = Ends::RECEIVER;

    fn new(_: L) -> Self {
        Latest::Taken
    }

    fn reset(&mut self) {
        *self = Latest::Taken;
    }
}

/// ## Delivery by interrupt
impl<P: Deliverable> Endpoint<P> {
    /// Takes the receiving direction of `lane` from all ranks, of which there are at most `RANKS`.
    /// They send as always, through an endpoint or a half. Delivery starts disabled.
    ///
    /// Fails as [`take_receiver`](Self::take_receiver) does for any rank, and then takes nothing.
    /// [`give_back`](Self::give_back) undoes it.
    pub fn take_inbox<const RANKS: usize>(&mut self, lane: Lane) -> Result<Inbox<P, RANKS>, Error> {
        let lane = self.check_lane::<Latest, RANKS>(lane)?;
        Ok(Inbox(Drain::take(self, lane)))
    }
}

/// The C library learns the number of ranks at run time.
#[doc(hidden)]
impl<P: Deliverable> Inbox<P, 0> {
    pub const EACH: usize = Drain::<P, Latest, 0>::EACH;

    /// As [`Endpoint::take_inbox`], with `EACH` bytes of `room` for each rank.
    pub fn take_into(ep: &mut Endpoint<P>, lane: Lane, room: Room) -> Result<Self, Error> {
        let lane = ep.check_lane::<Latest, { Rank::LIMIT }>(lane)?;
        Drain::take_into(ep, lane, room).map(Inbox)
    }
}

impl<P: Deliverable, const RANKS: usize> Inbox<P, RANKS> {
    /// The call for the doorbell's handler. Gives `handler` up to 64 messages, with interrupts
    /// masked, and says if more may be waiting. No sender rings for those, so call it again.
    ///
    /// A message may be shorter than a `T`, whose other bytes are then zeros. In place of a message,
    /// `handler` may hear once of a sender that is [gone](Error::Gone) by failing or has
    /// [restarted](Error::Restarted), or of a message that was too long and is
    /// [discarded](Error::Discarded). On [another core](Error::WrongCore), it hears only that.
    #[must_use = "no doorbell rings for the messages that it has left"]
    pub fn serve<T: Receivable>(
        &self,
        mut handler: impl FnMut(Result<(T, Envelope), Error>),
    ) -> bool {
        let Inbox(Drain(shared)) = self;
        let has_more = shared.try_with(|lane| {
            if lane.is_nested() {
                return false;
            }
            shared.port().trace(Event::Call("drain"));
            let _span = OnDrop(|| shared.port().trace(Event::End));
            (0..BUDGET).all(|_| {
                let Some(found) = lane.next(take::<P, T, RANKS>) else { return false };
                // The lane is muted, so after a panic no doorbell would come for what is left.
                lane.lend(|| found.into_iter().for_each(&mut handler), WholeLane::come_back);
                true
            })
        });
        has_more.map_err(|error| handler(Err(error.into()))).unwrap_or(false)
    }

    /// Has the senders ring this rank's doorbell. It rings once now, for any message that is waiting already.
    pub fn enable(&self) {
        self.0.enable(0, true);
    }

    /// Stops the ringing. Messages wait in the lane, where [`serve`](Self::serve) still finds them.
    pub fn disable(&self) {
        self.0.enable(0, false);
    }

    /// Runs `body` with delivery enabled, and has the port's doorbell [`serve`](Self::serve) the
    /// messages to `handler` meanwhile. If that panics, this rank is marked as failed.
    pub fn serving<T: Receivable, R>(
        &self,
        handler: impl Fn(Result<(T, Envelope), Error>) + Sync,
        body: impl FnOnce() -> R,
    ) -> R {
        let interrupt = || {
            // Nobody is there to catch it, and delivery must not stop unnoticed.
            let unwinding = OnDrop(|| self.0.0.with(|lane| lane.fail()));
            let has_left_some = self.serve(&handler);
            core::mem::forget(unwinding);
            if has_left_some {
                self.0.come_back();
            }
        };
        self.0.serving(&interrupt, body)
    }
}

/// The outer `None` says that `rank` has nothing, and the inner that the handler need not know.
#[inline]
fn take<P: Deliverable, T: Receivable, const RANKS: usize>(
    lane: &mut LaneOf<P, Latest, RANKS>,
    from: Rank,
) -> Option<Option<Result<(T, Envelope), Error>>> {
    // A restart comes before the new incarnation's messages, and a failure after the last.
    if let Err(restart) = lane.peer_state(from).check_restart() {
        return Some(Some(Err(restart.of(from))));
    }
    if !lane.has_record(from) {
        let peer = lane.peer_state(from);
        return peer
            .has_news()
            .then(|| peer.check_alive().err().map(|gone| Err(gone.of(from))))?
            .map(Some);
    }
    let (mut value, (channel, ring)) = (T::new_zeroed(), lane.from(from));
    let max = size_of::<T>().min(ring.capacity());
    // A record that makes no sense stays, and is reported once.
    let Ok(record) = channel.head(ring) else {
        let was_reported = core::mem::replace(&mut lane.peers[from.index()].user, Latest::Corrupt)
            == Latest::Corrupt;
        return (!was_reported).then_some(Some(Err(Error::Corrupt(from))));
    };
    let decision = if record.is_short(max) { Decision::Take } else { Decision::Reject };
    channel.pass(ring, &record, decision, value.as_mut_bytes());
    lane.set_muted(true);
    let latest = if decision == Decision::Reject { Latest::Discarded } else { Latest::Taken };
    let was_discarding =
        core::mem::replace(&mut lane.peers[from.index()].user, latest) == Latest::Discarded;
    Some(match decision {
        Decision::Take => Some(Ok((value, record.envelope(from)))),
        _ if was_discarding && !record.label.is_first() => None,
        _ => Some(Err(Error::Discarded { from, len: record.remaining, max })),
    })
}

impl<P: Deliverable, const RANKS: usize> Half<P> for Inbox<P, RANKS> {}

impl<P: Deliverable, const RANKS: usize> Restore<P> for Inbox<P, RANKS> {
    fn restore(&mut self, endpoint: &mut Endpoint<P>, _: GivenUp) -> bool {
        self.0.restore(endpoint)
    }
}

impl<P: Deliverable, const RANKS: usize> fmt::Debug for Inbox<P, RANKS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe("Inbox", f)
    }
}
