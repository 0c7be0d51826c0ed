//! A post-mortem, for people to read.

use core::fmt::{self, Display as _};
use core::iter;

use super::post_mortem::{PostMortem, State};
use super::unread::Unread;
use crate::memory::Memory;
use crate::{Geometry, Lane, Rank, RankSet, Service};

/// A lane's line shows so many runs of like messages from each end.
const RUNS: usize = 4;

const STATES: [(State, &str); 6] = [
    (State::Awake, "attached and awake"),
    (State::Asleep, "attached and asleep"),
    (State::Attaching, "still attaching"),
    (State::Left, "left"),
    (State::Failed, "marked as failed"),
    (State::Absent, "never attached"),
];

impl<M: Memory> PostMortem<M> {
    /// Gives `print_line` each line of the report.
    pub fn print(&self, mut print_line: impl FnMut(fmt::Arguments<'_>)) {
        let geometry = self.geometry();
        let (ranks, size, line) = (geometry.ranks(), geometry.mpb_size(), geometry.line_size());
        print_line(format_args!("{ranks} MPBs of {size} bytes in {line}-byte lines"));
        for (state, words) in STATES {
            let those: RankSet = Rank::all(ranks).filter(|&it| self.state(it) == state).collect();
            if !those.is_empty() {
                print_line(format_args!("  {words}: {}", Ranks(those)));
            }
        }
        for mismatch in Rank::all(ranks).filter_map(|rank| self.mismatch(rank)) {
            print_line(format_args!("  {mismatch}"));
        }
        let mut is_any = false;
        for (is_exact, heading) in [(true, "unread:"), (false, "not known to have been read:")] {
            let mut heading = Some(heading);
            for to in Rank::all(ranks).filter(|&it| self.is_exact(it) == is_exact) {
                for (first, lane) in Rank::all(ranks).flat_map(|from| lanes(self.unread(from, to)))
                {
                    heading.take().inspect(|heading| print_line(format_args!("{heading}")));
                    let (from, name) = (first.from, lane_name(geometry, first.lane));
                    print_line(format_args!("  rank {from} -> rank {to}, {name}: {}", list(lane)));
                    is_any = true;
                }
            }
        }
        if !is_any {
            print_line(format_args!("no message is unread"));
        }
    }
}

impl<M: Memory> fmt::Display for PostMortem<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut result, mut before) = (Ok(()), "");
        self.print(|line| {
            result = result.and_then(|()| write!(f, "{before}{line}"));
            before = "\n";
        });
        result
    }
}

/// As `rank 3` or `ranks 0, 2-5`.
pub(super) struct Ranks(pub RankSet);

impl fmt::Display for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank{} {}", if self.0.len() == 1 { "" } else { "s" }, self.0)
    }
}

fn lane_name(geometry: Geometry, Lane(lane): Lane) -> impl fmt::Display {
    fmt::from_fn(move |f| match usize::from(lane).checked_sub(geometry.user_lanes()) {
        None => write!(f, "lane {lane}"),
        Some(0) if geometry.has(Service::Collectives) => Service::Collectives.fmt(f),
        Some(_) => Service::ActiveMessages.fmt(f),
    })
}

/// Each lane's first message, and all its messages.
fn lanes(
    messages: impl Iterator<Item = Unread> + Clone,
) -> impl Iterator<Item = (Unread, impl Iterator<Item = Unread> + Clone)> {
    let mut messages = messages.peekable();
    iter::from_fn(move || {
        let (first, from_here) = (*messages.peek()?, messages.clone());
        while messages.next_if(|it| it.lane == first.lane).is_some() {}
        Some((first, from_here.take_while(move |it| it.lane == first.lane)))
    })
}

/// As `3 x 8 bytes with tag 7; 100 bytes with tag 1`.
fn list(messages: impl Iterator<Item = Unread> + Clone) -> impl fmt::Display {
    let mut messages = messages.peekable();
    let runs = iter::from_fn(move || {
        let first = messages.next()?;
        Some((1 + iter::from_fn(|| messages.next_if_eq(&first)).count(), first))
    });
    fmt::from_fn(move |f| {
        let (left_out, mut skipped) = (RUNS..runs.clone().count().saturating_sub(RUNS), 0);
        for (index, (count, message)) in runs.clone().enumerate() {
            if left_out.contains(&index) {
                skipped += count;
                continue;
            }
            f.write_str(if index == 0 { "" } else { "; " })?;
            if skipped > 0 {
                write!(f, "{} more; ", core::mem::take(&mut skipped))?;
            }
            if count > 1 {
                write!(f, "{count} x ")?;
            }
            write!(f, "{message}")?;
        }
        Ok(())
    })
}
