//! The report of a deadlock: its cycles, its likely causes, and who waits for what.

use core::fmt;
use std::string::String;
use std::vec::Vec;
use std::{format, iter};

use super::post_mortem::PostMortem;
use super::report::Ranks;
use super::unread::Unread;
use crate::memory::Memory;
use crate::{Rank, RankSet, Source};

/// The most cycles, and the most causes, that get a line.
const LINES: usize = 6;
/// A longer cycle is shown by its ends.
const LONGEST_CYCLE: usize = 12;
/// A call is taken for a collective by its name, as those of the C interfaces must be too.
const COLLECTIVES: [&str; 8] =
    ["barrier", "cast", "reduce", "gather", "scatter", "all_to_all", "split", "scan"];

/// A rank that sleeps for good.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Waiter {
    pub rank: Rank,
    pub call: String,
    pub peer: Source,
}

impl Waiter {
    fn sends(&self) -> bool {
        self.call.contains("send") && !self.call.contains("recv")
    }

    fn is_in_collective(&self) -> bool {
        COLLECTIVES.iter().any(|name| self.call.contains(name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Diagnosis {
    /// In the order of their ranks.
    waiters: Vec<Waiter>,
    /// At most one message for each waiter, from the rank that it waits for if there is one.
    unread: Vec<Unread>,
}

impl Diagnosis {
    pub fn new(waiters: impl IntoIterator<Item = Waiter>) -> Self {
        Diagnosis { waiters: waiters.into_iter().collect(), unread: Vec::new() }
    }

    /// Adds what lies on the user's lanes.
    pub fn with_unread(self, post_mortem: &PostMortem<impl Memory>) -> Self {
        let geometry = post_mortem.geometry();
        let readers = self.waiters.iter().filter(|waiter| post_mortem.is_exact(waiter.rank));
        let unread = readers.filter_map(|&Waiter { rank, peer, .. }| {
            let awaited = Rank::all(geometry.ranks()).filter(|&from| peer == from.into());
            let firsts = awaited.chain(Rank::all(geometry.ranks()));
            let mut firsts = firsts.filter_map(|from| post_mortem.unread(from, rank).next());
            firsts.find(|it| usize::from(it.lane.0) < geometry.user_lanes())
        });
        Diagnosis { unread: unread.collect(), ..self }
    }

    fn waiter(&self, who: Source) -> Option<&Waiter> {
        self.waiters.iter().find(|waiter| who == waiter.rank.into())
    }

    /// Each from its lowest rank on.
    fn cycles(&self) -> impl Iterator<Item = Vec<&Waiter>> {
        self.waiters.iter().filter_map(|first| {
            let path = iter::successors(Some(first), |it| {
                self.waiter(it.peer).filter(|it| it.rank > first.rank)
            });
            let path: Vec<_> = path.take(self.waiters.len()).collect();
            (path.last()?.peer == first.rank.into()).then_some(path)
        })
    }

    fn causes(&self) -> Vec<String> {
        let (mut causes, mut senders) = (Vec::new(), RankSet::EMPTY);
        for cycle in self.cycles().filter(|cycle| cycle.iter().all(|it| it.sends())) {
            let ranks: RankSet = cycle.iter().map(|it| it.rank).collect();
            causes.push(match ranks.len() {
                1 => format!("rank {ranks} sends to itself, and so cannot receive"),
                2 => format!("ranks {ranks} both send, and neither receives"),
                _ => format!("ranks {ranks} all send, and none receives"),
            });
            senders = senders | ranks;
        }
        causes.extend(self.collectives_not_entered());
        let unread = self.unread.iter().filter(|it| !senders.contains(it.to));
        let unread = unread.filter_map(|message| Some((message, self.waiter(message.to.into())?)));
        let (awaited, others): (Vec<_>, Vec<_>) = unread.partition(|(message, waiter)| {
            [Source::Any, message.from.into()].contains(&waiter.peer)
        });
        causes.extend(awaited.into_iter().chain(others).map(|(message, waiter)| {
            let Unread { from, to, lane, .. } = *message;
            let is_other_lane =
                waiter.call.contains("recv") && [Source::Any, from.into()].contains(&waiter.peer);
            let hint = if is_other_lane && !waiter.call.contains("send") {
                "; it may be receiving on another"
            } else {
                ""
            };
            format!("rank {to} has not read {message} from rank {from}, on lane {}{hint}", lane.0)
        }));
        causes
    }

    fn collectives_not_entered(&self) -> impl Iterator<Item = String> {
        let inside = self.waiters.iter().filter(|it| it.is_in_collective());
        group(inside, |it| &it.call).into_iter().filter_map(|(first, members)| {
            let awaited = members.iter().filter_map(|it| self.waiter(self.waiter(it.into())?.peer));
            let late: RankSet =
                awaited.filter(|it| !it.is_in_collective()).map(|it| it.rank).collect();
            let (late, members, call) =
                (Some(late).filter(|it| !it.is_empty())?, Ranks(members), &first.call);
            Some(format!("{} never entered the {call} that {members} began", Ranks(late)))
        })
    }
}

/// The first waiter with each key, and the ranks of all that have it.
fn group<'w, K: PartialEq>(
    waiters: impl Iterator<Item = &'w Waiter>,
    key: impl Fn(&'w Waiter) -> K,
) -> Vec<(&'w Waiter, RankSet)> {
    let mut groups = Vec::<(&Waiter, RankSet)>::new();
    for waiter in waiters {
        match groups.iter_mut().find(|(first, _)| key(first) == key(waiter)) {
            Some((_, ranks)) => ranks.insert(waiter.rank),
            None => groups.push((waiter, waiter.rank.into())),
        }
    }
    groups
}

fn describe(cycle: Vec<&Waiter>) -> String {
    let mut steps: Vec<_> =
        cycle.iter().chain(&cycle[..1]).map(|it| format!("{}", it.rank)).collect();
    if cycle.len() > LONGEST_CYCLE {
        steps.splice(LONGEST_CYCLE / 2..cycle.len() - 1, [format!("... ({} in all)", cycle.len())]);
    }
    steps.join(" -> ")
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("deadlock: every rank that is left waits, and none can go on")?;
        let cycles: Vec<_> = self.cycles().map(describe).collect();
        for (label, lines) in [("cycle", cycles), ("likely cause", self.causes())] {
            lines.iter().take(LINES).try_for_each(|line| write!(f, "\n  {label}: {line}"))?;
            if lines.len() > LINES {
                write!(f, ", and {} more", lines.len() - LINES)?;
            }
        }
        group(self.waiters.iter(), |it| (&it.call, it.peer)).into_iter().try_for_each(
            |(first, ranks)| {
                let verb = if ranks.len() == 1 { "waits" } else { "wait" };
                write!(f, "\n  {} {verb} in {} for {}", Ranks(ranks), first.call, first.peer)
            },
        )
    }
}
