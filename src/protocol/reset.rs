//! How ranks get their collectives back in step.
//!
//! Each sends every other a marker, and discards what comes before the markers that it is sent. A
//! rank that meets a marker in a collective leaves it there, and learns that it must reset too.

use super::roster::Roster;
use super::wire::{Label, Record};
use super::{Progress, Route, Step, Wire};
use crate::{Error, Rank, Tag};

const MARKER: Label = Label::short(Tag(0xfffe));

/// What to make of a message with `tag` that a collective has no use for.
#[cold]
pub(crate) fn unexpected(from: Rank, tag: Tag) -> Error {
    if tag == MARKER.tag { Error::OutOfStep } else { Error::Corrupt(from) }
}

/// One rank's way through a reset.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reset {
    /// A bit for each rank that has been sent the marker.
    marked: [u8; 32],
    /// A rank that it still needs.
    awaited: Rank,
}

impl Reset {
    pub fn awaited(&self) -> Rank {
        self.awaited
    }

    /// Deals with all ranks at once, as any of them may be stuck until this one has dealt with
    /// another. Those that are gone are passed over.
    pub fn step(&mut self, wire: &mut impl Wire, world: &Roster<'_>) -> Step<()> {
        let me = wire.rank();
        let others = || world.routes().filter(|route| route.peer != me);
        let (mut advanced, mut is_done) = (false, true);
        for route in others() {
            for progress in [self.mark(wire, route)?, drain(wire, route)?] {
                advanced |= progress == Progress::Advanced;
                if progress != Progress::Done(()) {
                    (self.awaited, is_done) = (route.peer, false);
                }
            }
        }
        if !is_done {
            return Ok(Progress::advanced_if(advanced));
        }
        for route in others() {
            if let Some(marker) = wire.peek(route)?.filter(is_marker) {
                wire.take(route, &marker, &mut []);
            }
        }
        Ok(Progress::Done(()))
    }

    fn mark(&mut self, wire: &mut impl Wire, route: Route) -> Step<()> {
        let (byte, bit) = (&mut self.marked[route.peer.index() / 8], 1 << (route.peer.0 % 8));
        if *byte & bit == 0 && wire.offer(route, MARKER, &[][..])?.is_some() {
            *byte |= bit;
        }
        let standing = wire.standing(route);
        Ok(if standing.check_era(route.peer, standing.known_era()).is_err() {
            *byte &= !bit;
            Progress::Advanced
        } else if *byte & bit != 0 || standing.is_gone() {
            Progress::Done(())
        } else {
            Progress::Idle
        })
    }
}

fn is_marker<Place>(record: &Record<Place>) -> bool {
    record.label == MARKER
}

/// Discards a record. Done once the marker is next, or will never come.
fn drain(wire: &mut impl Wire, route: Route) -> Step<()> {
    Ok(match wire.peek(route)? {
        Some(record) if is_marker(&record) => Progress::Done(()),
        Some(leftover) => {
            wire.take(route, &leftover, &mut []);
            Progress::Advanced
        }
        None if wire.standing(route).is_gone() => Progress::Done(()),
        None => Progress::Idle,
    })
}
