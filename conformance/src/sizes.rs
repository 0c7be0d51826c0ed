//! Every length and alignment, with no byte touched outside the message.

use mpb::{Endpoint, Platform};

use crate::outcome::Outcome;
use crate::roles::{Role, role};
use crate::transfer::{UNTOUCHED, check_numbered, is_untouched, send_numbered};

cases![
    every_size_up_to_four_lines,
    around_larger_runs_of_lines,
    around_the_eager_limit,
    around_one_chunk,
    around_several_chunks,
    as_large_as_the_scratch,
    every_alignment,
];

/// The bytes on each side of a buffer that are watched: one of the largest lines.
const GUARD: usize = 128;

fn every_size_up_to_four_lines<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    pass_each(ep, scratch, 0..=4 * ep.geometry().line_size() + 1)
}

/// Wide enough for a record's header to push the payload into one more line.
fn around_larger_runs_of_lines<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    let (line, limit) = (ep.geometry().line_size(), ep.eager_limit());
    let runs = (3..).map(|shift| line << shift).take_while(|&run| run <= (8 * line).max(2 * limit));
    pass_each(ep, scratch, runs.flat_map(|run| around(run, 17)))
}

fn around_the_eager_limit<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    pass_each(ep, scratch, around(ep.eager_limit(), ep.geometry().line_size() + 1))
}

fn around_one_chunk<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    pass_each(ep, scratch, around(ep.chunk_size(), ep.geometry().line_size() + 1))
}

/// Up to more than can be in flight, and with a rest that just fits the fast box or just does not.
fn around_several_chunks<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    let (chunk, limit) = (ep.chunk_size(), ep.eager_limit());
    let whole = [2, 3, 4, 5, 16, 17].into_iter().map(|chunks| chunks * chunk);
    let edges = whole.chain([chunk + limit, 2 * chunk + limit]);
    pass_each(ep, scratch, edges.flat_map(|edge| around(edge, 1)))
}

fn as_large_as_the_scratch<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    let len = scratch.len() - 2 * GUARD;
    pass_each(ep, scratch, len..=len)
}

/// The two ends copy independently, so each goes through every alignment but not every pair.
fn every_alignment<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    let (line, limit) = (ep.geometry().line_size(), ep.eager_limit());
    let is_sender = matches!(role(ep)?, Role::Sender { .. });
    for len in [1, 7, line - 1, 2 * line + 3, limit + line + 5] {
        if len + line + 2 * GUARD <= scratch.len() {
            for shift in 0..line {
                let offset = if is_sender { shift } else { (5 * shift + len) % line };
                pass(ep, &mut scratch[offset..], len, len + shift)?;
            }
        }
    }
    Ok(())
}

fn around(edge: usize, reach: usize) -> impl Iterator<Item = usize> {
    edge.saturating_sub(reach)..=edge + reach
}

/// Passes a message of each length that fits the scratch.
fn pass_each<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
    lens: impl Iterator<Item = usize>,
) -> Outcome {
    let room = scratch.len() - 2 * GUARD;
    let mut lens = lens.filter(|&len| len <= room).peekable();
    require!(lens.peek().is_some(), "more scratch");
    lens.try_for_each(|len| pass(ep, scratch, len, len))
}

fn pass<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
    len: usize,
    number: usize,
) -> Outcome {
    let message = GUARD..GUARD + len;
    match role(ep)? {
        Role::Sender { to } => send_numbered(ep, to, number, &mut scratch[message])?,
        Role::Receiver { from } => {
            let watched = &mut scratch[..message.end + GUARD];
            watched.fill(UNTOUCHED);
            // Room to spare in the buffer must stay as untouched as what lies beyond it.
            let spare = if number.is_multiple_of(3) { GUARD } else { 0 };
            let got = ep.recv(from, &mut watched[message.start..message.end + spare])?;
            check_numbered(got, number, &watched[message.clone()])?;
            check!(is_untouched(&watched[..message.start]), len);
            check!(is_untouched(&watched[message.end..]), len);
        }
        Role::Bystander => {}
    }
    Ok(())
}
