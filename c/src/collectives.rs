//! What all ranks do together.

use core::ffi::c_void;

use mpb::{BitAnd, BitOr, Max, Min, Receivable, Reduction, Sendable, Sum};

use crate::endpoint::{CEndpoint, Endpoint};
use crate::status::*;
use crate::storage::{array, array_mut, rank};

/// Numbers of type `int32_t`.
pub const MPB_I32: u32 = 1;
/// Numbers of type `uint32_t`.
pub const MPB_U32: u32 = 2;
/// Numbers of type `int64_t`.
pub const MPB_I64: u32 = 3;
/// Numbers of type `uint64_t`.
pub const MPB_U64: u32 = 4;

/// Adds numbers, which wrap.
pub const MPB_SUM: u32 = 11;
/// Takes the least.
pub const MPB_MIN: u32 = 12;
/// Takes the greatest.
pub const MPB_MAX: u32 = 13;
/// Keeps the bits that all have. It is for unsigned numbers.
pub const MPB_AND: u32 = 14;
/// Keeps the bits that any has. It is for unsigned numbers.
pub const MPB_OR: u32 = 15;

/// Waits until all ranks have come here. After a timeout, the next call waits for the same barrier.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_barrier(ep: *mut CEndpoint, timeout_ns: u64) -> Status {
    // SAFETY: the header's contract.
    unsafe { CEndpoint::with(ep, timeout_ns, |ep| Ok(ep.barrier()?)) }
}

/// Copies the `len` bytes of rank `root` to all others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_broadcast(
    ep: *mut CEndpoint,
    root: u32,
    data: *mut c_void,
    len: usize,
    timeout_ns: u64,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        CEndpoint::with(ep, timeout_ns, |ep| {
            Ok(ep.broadcast(rank(root)?, array_mut(data.cast::<u8>(), len)?)?)
        })
    }
}

/// Combines `count` numbers of all ranks, each with those at its place, and gives every rank the results.
/// `input` and `output` do not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_allreduce(
    ep: *mut CEndpoint,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    number: u32,
    operation: u32,
    timeout_ns: u64,
) -> Status {
    macro_rules! choose {
        ($($number:pat => $type:ty: $($operation:pat => $operator:expr),*;)*) => {
            |ep| match (number, operation) {
                // SAFETY: the header's contract.
                $($(($number, $operation) => unsafe { allreduce::<$type>(ep, input.cast(), output.cast(), count, $operator) },)*)*
                _ => Err(MPB_INVALID.into()),
            }
        };
    }
    let call: &dyn Fn(&mut Endpoint) -> Outcome = &choose! {
        MPB_I32 => i32: MPB_SUM => Sum, MPB_MIN => Min, MPB_MAX => Max;
        MPB_I64 => i64: MPB_SUM => Sum, MPB_MIN => Min, MPB_MAX => Max;
        MPB_U32 => u32: MPB_SUM => Sum, MPB_MIN => Min, MPB_MAX => Max, MPB_AND => BitAnd, MPB_OR => BitOr;
        MPB_U64 => u64: MPB_SUM => Sum, MPB_MIN => Min, MPB_MAX => Max, MPB_AND => BitAnd, MPB_OR => BitOr;
    };
    // SAFETY: the header's contract.
    unsafe { CEndpoint::with(ep, timeout_ns, call) }
}

#[inline(never)]
unsafe fn allreduce<T: Sendable + Receivable + Copy>(
    ep: &mut Endpoint,
    input: *const T,
    output: *mut T,
    count: usize,
    operator: impl Reduction<T>,
) -> Outcome {
    // SAFETY: the header's contract, and the output is borrowed only if it is apart from the input.
    unsafe {
        let input = array(input, count)?;
        if !output.is_null() && input.as_ptr().addr().abs_diff(output.addr()) < size_of_val(input) {
            return Err(MPB_INVALID.into());
        }
        Ok(ep.allreduce(input, array_mut(output, count)?, operator)?)
    }
}

/// All ranks call this after a collective has failed or timed out halfway, before the next.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_reset_collectives(ep: *mut CEndpoint, timeout_ns: u64) -> Status {
    // SAFETY: the header's contract.
    unsafe { CEndpoint::with(ep, timeout_ns, |ep| Ok(ep.reset_collectives()?)) }
}
