//! The statistics of a job, for people to read.

use core::cmp::Reverse;
use core::fmt;
use core::time::Duration;

use super::ring::Ring;
use super::statistics::{Statistics, Traffic};
use crate::Rank;

/// Up to so many ranks have a row each.
const ROWS: usize = 64;
const PAIRS: usize = 5;

/// Displays the statistics in these rings: a row for each rank, and then the busiest pairs.
///
/// In a job of over 64 ranks, neighbours with the same traffic share a row, which has their mean.
#[derive(Clone, Copy, Debug)]
pub struct Table<'a>(pub &'a [Ring<'a>]);

impl<'a> Table<'a> {
    fn ranks(self) -> impl Iterator<Item = Rank> + Clone {
        let ranks = self.0.iter().map(Ring::ranks).max().unwrap_or(0);
        Rank::all(ranks).filter(move |&rank| self.rings(rank).next().is_some())
    }

    fn rings(self, rank: Rank) -> impl Iterator<Item = &'a Ring<'a>> {
        self.0.iter().filter(move |ring| ring.rank() == rank)
    }

    fn of(self, rank: Rank) -> Statistics {
        self.rings(rank).map(Ring::statistics).sum()
    }

    fn rows(self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_long = self.ranks().count() > ROWS;
        let mut ranks = self.ranks().map(|rank| (rank, self.of(rank))).peekable();
        while let Some((first, ours)) = ranks.next() {
            let (mut sum, mut count) = (ours, 1);
            while let Some((_, theirs)) = ranks.next_if(|(rank, theirs)| {
                let is_alike = (theirs.sent, theirs.received) == (ours.sent, ours.received);
                is_long && is_alike && rank.0 == first.0 + count
            }) {
                (sum, count) = (sum + theirs, count + 1);
            }
            match count {
                1 => write!(f, "{first:>7}")?,
                _ => write!(f, "{first:>3}-{:<3}", first.0 + count - 1)?,
            }
            row(f, sum, count)?;
        }
        write!(f, "{:>7}", "all")?;
        row(f, self.0.iter().map(Ring::statistics).sum(), 1)
    }

    /// Those that sent the most bytes, and among equals the most messages.
    fn busiest(self) -> impl Iterator<Item = (Rank, Rank, Traffic)> {
        let mut busiest = [(Rank(0), Rank(0), Traffic::default()); PAIRS + 1];
        for from in self.ranks() {
            let mut sent = [Traffic::default(); Rank::LIMIT];
            for ring in self.rings(from) {
                Rank::all(ring.ranks())
                    .zip(&mut sent)
                    .for_each(|(to, it)| *it = *it + ring.sent_to(to));
            }
            for (to, traffic) in Rank::all(Rank::LIMIT).zip(sent).filter(|(_, it)| it.messages > 0)
            {
                busiest[PAIRS] = (from, to, traffic);
                busiest.sort_unstable_by_key(|&(from, to, it)| {
                    (Reverse((it.bytes, it.messages)), from, to)
                });
            }
        }
        busiest.into_iter().take(PAIRS).filter(|(.., traffic)| traffic.messages > 0)
    }
}

fn row(f: &mut fmt::Formatter<'_>, sum: Statistics, ranks: u8) -> fmt::Result {
    let Statistics { sent, received, waiting, sleeps, doorbells, full_lanes } = sum;
    let mean = |sum: u64| sum / u64::from(ranks);
    for Traffic { messages, bytes } in [sent, received] {
        write!(f, " {:>9} {:>12}", mean(messages), mean(bytes))?;
    }
    write!(f, " {:>9.1?}", waiting / ranks.into())?;
    writeln!(f, " {:>7} {:>9} {:>9}", mean(sleeps), mean(doorbells), mean(full_lanes))
}

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>7} {:>9} {:>12} {:>9} {:>12}", "rank", "sent", "bytes", "received", "bytes")?;
        writeln!(f, " {:>9} {:>7} {:>9} {:>9}", "waiting", "sleeps", "doorbells", "lane full")?;
        self.rows(f)?;
        let waits = self.ranks().map(|rank| -> (Duration, Rank) { (self.of(rank).waiting, rank) });
        if let (Some((least, first)), Some((most, last))) = (waits.clone().min(), waits.max())
            && first != last
        {
            writeln!(
                f,
                "rank {first} waited least ({least:.1?}), and rank {last} most ({most:.1?})"
            )?;
        }
        f.write_str("busiest pairs:")?;
        self.busiest().try_for_each(|(from, to, Traffic { messages, bytes })| {
            write!(
                f,
                "\n{from:>7} -> {to:<3} {bytes:>12} bytes in {messages} message{}",
                if messages == 1 { "" } else { "s" }
            )
        })
    }
}
