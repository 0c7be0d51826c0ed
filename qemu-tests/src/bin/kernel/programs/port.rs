//! What the conformance suite cannot see of a port, as polling would pass it too.

use core::time::Duration;

use mpb::{Endpoint, Error, Port, Source};
use qemu_tests::{doorbell_count, option};

use crate::Kernel;

/// Every core is interrupted when it is rung. With no doorbell, none ever has been.
pub fn the_doorbell_interrupts(ep: &mut Endpoint<Kernel>, _: &mut [u8]) -> Result<(), Error> {
    if option("doorbell") == Some("none") {
        assert_eq!(doorbell_count(), 0, "a core was rung");
        return Ok(());
    }
    let (before, next) = (doorbell_count(), ep.rank().next(ep.ranks()));
    ep.barrier()?;
    ep.port().ring(next);
    while doorbell_count() == before {
        nap(ep, Duration::from_millis(1));
    }
    Ok(())
}

/// With no one to ring it, a sleeping core is woken by its alarm, and not before the deadline.
pub fn the_alarm_ends_a_sleep(ep: &mut Endpoint<Kernel>, _: &mut [u8]) -> Result<(), Error> {
    let (start, duration) = (ep.now(), Duration::from_millis(20));
    nap(ep, duration);
    assert!(ep.now().since(start) >= duration, "the deadline came early");
    Ok(())
}

pub fn nap(ep: &mut Endpoint<Kernel>, duration: Duration) {
    let silence = ep.within(duration).recv(Source::Any, &mut ());
    assert_eq!(silence, Err(Error::TimedOut(Source::Any)));
}
