//! The async forms, combined by `embassy-futures`.

use embassy_futures::select::{Either, select};
use embassy_futures::{block_on, yield_now};
use mpb::{Endpoint, Platform, Tag};

use crate::outcome::Outcome;
use crate::pattern::fill;
use crate::roles::{Role, require_barrier, role};
use crate::transfer::{check_numbered, long_len, send_numbered};

cases![
    futures_send_and_receive,
    a_receive_that_loses_a_select_loses_nothing,
    a_barrier_that_loses_a_select_is_still_pending,
];

/// Drops `future` unless it beats an arm that is ready at its second poll.
fn race<F: Future>(future: F) -> Option<F::Output> {
    match block_on(select(future, yield_now())) {
        Either::First(output) => Some(output),
        Either::Second(()) => None,
    }
}

fn futures_send_and_receive<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    let role = role(ep)?;
    for len in [0, 8, long_len(ep, scratch.len())?] {
        let data = &mut scratch[..len];
        match role {
            Role::Sender { to } => block_on(ep.send_async(to, Tag(3), fill(data, 3)))?,
            Role::Receiver { from } => {
                check_numbered(block_on(ep.recv_async(from, data))?, 3, data)?
            }
            Role::Bystander => {}
        }
    }
    Ok(())
}

fn a_receive_that_loses_a_select_loses_nothing<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let role = role(ep)?;
    for (number, len) in [8, long_len(ep, scratch.len())?, 0].into_iter().enumerate() {
        let data = &mut scratch[..len];
        match role {
            Role::Sender { to } => send_numbered(ep, to, number, data)?,
            Role::Receiver { from } => {
                ep.probe(from)?;
                let won = (0..3).find_map(|_| race(ep.recv_async(from, data)));
                let got = won.unwrap_or_else(|| ep.recv(from, data))?;
                check_numbered(got, number, data)?;
            }
            Role::Bystander => {}
        }
    }
    Ok(())
}

fn a_barrier_that_loses_a_select_is_still_pending<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    match role(ep)? {
        Role::Sender { to } => {
            check!(race(ep.barrier_async()).is_none());
            ep.send(to, Tag(0), &())?;
            block_on(ep.barrier_async())?;
        }
        Role::Receiver { from } => {
            ep.recv(from, &mut ())?;
            ep.barrier()?;
        }
        Role::Bystander => ep.barrier()?,
    }
    Ok(())
}
