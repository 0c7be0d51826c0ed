//! The bookkeeping of power management. No voltage or clock changes.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;

use crate::domain::{DEFAULT_DIVIDER, domain_of};
use crate::heap::DOMAINS;
use crate::session::{Session, call, within};
use crate::status::{Error, give};
use crate::turns;

const GLOBAL_CLOCK_MHZ: c_int = 1600;
/// The highest clock at each voltage level, from 0.7 V to 1.3 V.
const MAX_MHZ: [c_int; 7] = [460, 598, 644, 748, 875, 1024, 1198];
const POWER_DEFAULT: c_int = -99_999;

/// `RCCE_REQUEST`.
#[repr(C)]
struct Request {
    release: c_int,
    old_level: c_int,
    new_level: c_int,
    old_divider: c_int,
    new_divider: c_int,
}

impl Session {
    fn set_divider(&mut self, divider: c_int) {
        self.power.divider = divider;
        if self.power.is_master {
            turns::before_access();
            self.heap.registers.dividers[self.power.domain as usize % DOMAINS]
                .store(divider, SeqCst);
        }
    }
}

/// For `print_dividers`.
#[unsafe(no_mangle)]
extern "C" fn rcce_tile_divider(tile: c_int) -> c_int {
    within("print_dividers", |session| {
        let set =
            session.heap.registers.dividers[domain_of(2 * tile) as usize % DOMAINS].load(SeqCst);
        if set == 0 { DEFAULT_DIVIDER } else { set }
    })
}

fn nearest_divider(wanted: c_int) -> c_int {
    if wanted == POWER_DEFAULT { DEFAULT_DIVIDER } else { wanted.clamp(2, 16) }
}

fn least_level(divider: c_int) -> c_int {
    MAX_MHZ.partition_point(|&max| max < GLOBAL_CLOCK_MHZ / divider) as c_int
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_power_domain() -> c_int {
    within("RCCE_power_domain", |session| session.power.domain)
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_power_domain_master() -> c_int {
    within("RCCE_power_domain_master", |session| {
        session.power.members.first().map_or(0, |it| it.0.into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_power_domain_size() -> c_int {
    within("RCCE_power_domain_size", |session| session.power.members.len() as c_int)
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_iset_power(
    wanted: c_int,
    request: Option<&mut Request>,
    divider: Option<&mut c_int>,
    level: Option<&mut c_int>,
) -> c_int {
    call("RCCE_iset_power", |session| {
        let (power, request) = (&mut session.power, request.ok_or(Error::RpcNotAllocated)?);
        power.require(!power.is_changing, Error::MultipleRpcRequests)?;
        let new_divider = nearest_divider(wanted);
        let new_level = least_level(new_divider);
        *request = Request {
            release: 0,
            old_level: power.level,
            new_level,
            old_divider: power.divider,
            new_divider,
        };
        (power.level, power.is_changing) = (new_level, true);
        session.set_divider(new_divider);
        give(divider, new_divider);
        give(level, new_level);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_wait_power(request: Option<&mut Request>) -> c_int {
    call("RCCE_wait_power", |session| {
        let (power, request) = (&mut session.power, request.ok_or(Error::RpcNotAllocated)?);
        power.require(power.is_changing, Error::NoActiveRpcRequest)?;
        power.require(request.release == 0, Error::StaleRpcRequest)?;
        (request.release, power.is_changing) = (1, false);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_set_frequency_divider(wanted: c_int, divider: Option<&mut c_int>) -> c_int {
    call("RCCE_set_frequency_divider", |session| {
        let (power, wanted) = (&mut session.power, nearest_divider(wanted));
        let allowed = power.require(least_level(wanted) <= power.level, Error::FrequencyExceeded);
        if allowed.is_ok() {
            session.set_divider(wanted);
        }
        give(divider, session.power.divider);
        allowed
    })
}
