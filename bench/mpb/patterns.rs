//! The patterns of `mpi_bench.c`, line for line.

use anyhow::{Result, ensure};
use mpb::{Rank, Source, Sum, Tag};

use crate::Endpoint;

pub const WINDOW: usize = 64;

/// The ops in one batch of echoes.
pub fn trips(bytes: usize) -> usize {
    2 * (8 + (32 << 20) / (2048 + bytes))
}

/// The other of ranks 0 and 1.
pub fn partner(ep: &Endpoint) -> Rank {
    ep.rank().next(2)
}

/// One op is one trip, one way. Each side returns the buffer that it has just received, so every
/// byte really crosses between the two caches on every trip.
pub fn echo(ep: &mut Endpoint, buffer: &mut [u8], bytes: usize, ops: usize) -> Result<()> {
    echo_from(ep, partner(ep).into(), &mut buffer[..bytes], ops)
}

pub fn echo_from(ep: &mut Endpoint, from: Source, message: &mut [u8], ops: usize) -> Result<()> {
    let (me, partner, last) = (ep.rank(), partner(ep), message.len() - 1);
    for trip in 0..ops {
        if trip % 2 == me.index() {
            message[last] = trip as u8;
            ep.send(partner, Tag(0), message)?;
        } else {
            ep.recv(from, message)?;
            ensure!(message[last] == trip as u8, "rank {me} received wrong data");
        }
    }
    Ok(())
}

/// One op is one message. Rank 0 sends windows of non-blocking messages, acknowledged per window.
pub fn stream(ep: &mut Endpoint, buffer: &mut [u8], bytes: usize, ops: usize) -> Result<()> {
    let (is_sender, partner) = (ep.rank() == Rank(0), partner(ep));
    let window = &mut buffer[..WINDOW * bytes];
    for first in (0..ops).step_by(WINDOW) {
        let mut requests = ep.requests::<WINDOW>();
        for (index, message) in window.chunks_exact_mut(bytes).enumerate() {
            if is_sender {
                message.fill((first + index) as u8);
                requests.post_send(partner, Tag(0), message)?;
            } else {
                requests.post_recv(partner, message)?;
            }
        }
        requests.finish()?;
        if is_sender {
            ep.recv(partner, &mut ())?;
        } else {
            let last = window[WINDOW * bytes - 1];
            ensure!(last == (first + WINDOW - 1) as u8, "rank 1 received wrong data");
            ep.send(partner, Tag(1), &())?;
        }
    }
    Ok(())
}

/// One op is one lap of a token through every rank.
pub fn ring(ep: &mut Endpoint, buffer: &mut [u8], bytes: usize, ops: usize) -> Result<()> {
    let (me, ranks, token) = (ep.rank(), ep.ranks(), &mut buffer[..bytes]);
    for _ in 0..ops {
        if me == Rank(0) {
            ep.send(me.next(ranks), Tag(0), token)?;
        }
        ep.recv(me.previous(ranks), token)?;
        if me != Rank(0) {
            ep.send(me.next(ranks), Tag(0), token)?;
        }
    }
    Ok(())
}

pub fn barrier(ep: &mut Endpoint, _: &mut [u8], _: usize, ops: usize) -> Result<()> {
    Ok((0..ops).try_for_each(|_| ep.barrier())?)
}

pub fn allreduce(ep: &mut Endpoint, _: &mut [u8], _: usize, ops: usize) -> Result<()> {
    let (mine, ranks) = (f64::from(ep.rank().0) + 1.0, ep.ranks());
    for _ in 0..ops {
        let sum = ep.allreduce_value(mine, Sum)?;
        ensure!(sum == (ranks * (ranks + 1) / 2) as f64, "rank {} got a wrong sum", ep.rank());
    }
    Ok(())
}
