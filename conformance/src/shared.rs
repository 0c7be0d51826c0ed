//! One endpoint behind a lock. These cases need a port that is `Clone`, so [`cases`](crate::cases)
//! leaves them out.

use core::time::Duration;

use mpb::shared::Sharable;
use mpb::{Endpoint, Error, Tag};

use crate::outcome::Outcome;
use crate::pattern::fill;
use crate::roles::{Role, role};
use crate::transfer::{check_numbered, long_len};

cases![mpb::shared::Sharable: handles_send_and_receive, a_held_lock_stops_no_one_for_long];

fn handles_send_and_receive<P: Sharable>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    let (role, long) = (role(ep)?, long_len(ep, scratch.len())?);
    let shared = ep.share();
    for len in [long, 8, long] {
        let (mut handle, data) = (shared.handle(), &mut scratch[..len]);
        match role {
            Role::Sender { to } => handle.send(to, Tag(4), fill(data, 4))?,
            Role::Receiver { from } => check_numbered(handle.recv(from, data)?, 4, data)?,
            Role::Bystander => {}
        }
    }
    Ok(())
}

fn a_held_lock_stops_no_one_for_long<P: Sharable>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    const MOMENT: Duration = Duration::from_micros(100);
    let (me, shared) = (ep.rank(), ep.share());
    let timed_out = Error::TimedOut(me.into());
    let mut held = shared.try_lock()?;
    check_err!(shared.try_lock(), Error::WouldBlock);
    check_err!(shared.lock_within(MOMENT), timed_out);
    check_err!(shared.handle().within(MOMENT).recv(me, &mut ()), timed_out);
    held.try_send(me, Tag(5), &())?;
    drop(held);
    check_eq!(shared.lock_within(MOMENT)?.try_recv(me, &mut ())?.tag, Tag(5));
    check_err!(shared.handle().within(MOMENT).recv(me, &mut ()), timed_out);
    Ok(())
}
