//! Finding the two ends of each message.

use std::collections::{BTreeMap, VecDeque};

use crate::platform::event::Message;
use crate::{Lane, Rank};

/// A lane holds at most so many lines, and its positions wrap at twice that.
const DEEPEST: u16 = 1024;

/// A send or a receive.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub message: Message,
    pub is_sent: bool,
    pub track: usize,
    pub nanos: u64,
}

impl End {
    /// The lines from `earlier` up to this one.
    fn since(&self, earlier: &End) -> u16 {
        self.message.position.wrapping_sub(earlier.message.position) % (2 * DEEPEST)
    }
}

/// The ends that lack the other, for each sender, receiver and lane. They are no more than the lanes
/// can hold, however long the trace is.
#[derive(Default)]
pub(super) struct Arrows(BTreeMap<(Rank, Rank, Lane, bool), VecDeque<End>>);

impl Arrows {
    /// Takes in an end of `rank`, in the order of time, and returns the other if that has come.
    /// `alone` gets the ends whose other never will.
    pub fn join(&mut self, rank: Rank, end: End, mut alone: impl FnMut(End)) -> Option<End> {
        let Message { peer, lane, tag, len, .. } = end.message;
        let (from, to) = if end.is_sent { (rank, peer) } else { (peer, rank) };
        let others = self.0.entry((from, to, lane, !end.is_sent)).or_default();
        let is_other = |it: &End| (end.since(it), it.message.tag, it.message.len) == (0, tag, len);
        if let Some(index) = others.iter().position(is_other) {
            others.drain(..index).for_each(alone);
            return others.pop_front();
        }
        let ours = self.0.entry((from, to, lane, end.is_sent)).or_default();
        while let Some(oldest) = ours.front()
            && (!(1..DEEPEST).contains(&end.since(oldest)) || ours.len() >= DEEPEST.into())
        {
            ours.pop_front().map(&mut alone);
        }
        ours.push_back(end);
        None
    }

    pub fn into_rest(self) -> impl Iterator<Item = End> {
        self.0.into_values().flatten()
    }
}
