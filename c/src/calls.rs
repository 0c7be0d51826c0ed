//! Calls on other cores.

use core::ffi::c_void;
use core::mem::MaybeUninit;

use mpb::calls::{CallError, Calls, Function, Registered, Targets};
use mpb::{Instant, Lane, Rank};
use zerocopy::IntoBytes;

use crate::endpoint::{CEndpoint, Endpoint, Platform, timeout};
use crate::halves::{give_back, take_into};
use crate::lane::{AnyLane, CBody, Context, Lent};
use crate::membership::CRankSet;
use crate::status::*;
use crate::storage::{self, Handle, Storage, array, array_mut, reference, report};

/// The bytes in an argument and in a result.
pub const MPB_CALL_BYTES: usize = 24;
/// The most functions that `MPB_LANE_SIZE` has room for. Each further one takes 48 bytes.
pub const MPB_FUNCTIONS: usize = 32;
/// As a target, every rank that is present. It is no error if one leaves during the call.
pub const MPB_ALL: u32 = 0xffff_fffe;
/// The same, but for the caller.
pub const MPB_OTHERS: u32 = 0xffff_fffd;
/// As a target, the ranks in the set that goes with it.
pub const MPB_SET: u32 = 0xffff_fffc;

/// Runs for a call, with interrupts masked. The argument, padded with zeros, and the result each have
/// `MPB_CALL_BYTES`, aligned to 8.
pub type CFunction = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        caller: u32,
        argument: *const c_void,
        result: *mut c_void,
    ),
>;

/// The targets that have not answered a call.
#[repr(C)]
#[derive(Default)]
pub struct CMissing {
    /// The timeout passed first. They may yet run the function.
    pub late: CRankSet,
    /// They have left, failed or restarted.
    pub ended: CRankSet,
    /// They lack the function.
    pub refused: CRankSet,
}

/// One rank's end of the calls between all ranks. Its core's code and handlers may all use it.
pub struct CCalls(#[expect(dead_code, reason = "it is reached by a cast")] CallsHandle);

type CallsHandle = Handle<Lent<dyn AnyCalls>, 4>;
type Words = [u64; MPB_CALL_BYTES / 8];
type Entry<F> = Function<Words, Words, F>;

enum Wait<'r> {
    Room,
    Answers,
    Results(&'r mut [u8]),
}

trait AnyCalls: AnyLane {
    fn call(
        &self,
        targets: Targets,
        function: usize,
        argument: Words,
        wait: Wait,
        timeout_ns: u64,
    ) -> Result<(), CallError>;

    fn ranks(&self) -> usize;
}

struct Table<F: 'static> {
    calls: Calls<'static, Platform, 0>,
    functions: &'static [Entry<F>],
    ranks: usize,
}

impl<F> AnyLane for Table<F> {
    fn set_enabled(&self, is_enabled: bool) {
        if is_enabled { self.calls.enable() } else { self.calls.disable() }
    }

    fn poll(&self) {
        self.calls.poll();
    }

    fn serving(&self, body: &mut dyn FnMut()) {
        self.calls.serving(body);
    }

    unsafe fn give_back(&mut self, ep: &mut Endpoint) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { give_back(ep, &mut self.calls) }
    }
}

impl<F> AnyCalls for Table<F> {
    fn call(
        &self,
        targets: Targets,
        function: usize,
        argument: Words,
        wait: Wait,
        timeout_ns: u64,
    ) -> Result<(), CallError> {
        let function = self.functions.get(function).ok_or(CallError::NotRegistered)?;
        let never = || self.calls.until(Instant::from_nanos(u64::MAX));
        let calls = timeout(timeout_ns).map_or_else(never, |timeout| self.calls.within(timeout));
        match wait {
            Wait::Room => calls.post(targets, function, argument),
            Wait::Answers => calls.call(targets, function, argument),
            Wait::Results(results) => calls.collect(targets, function, argument, |rank, result| {
                results[rank.index() * MPB_CALL_BYTES..][..MPB_CALL_BYTES]
                    .copy_from_slice(result.as_bytes());
            }),
        }
    }

    fn ranks(&self) -> usize {
        self.ranks
    }
}

fn fill<T>(
    storage: &mut Storage,
    items: impl ExactSizeIterator<Item = T>,
) -> Outcome<&'static [T]> {
    let room: &mut [MaybeUninit<T>] = storage.array(items.len())?;
    room.iter_mut().zip(items).for_each(|(place, item)| _ = place.write(item));
    // SAFETY: there was an item for each place.
    Ok(unsafe { room.assume_init_ref() })
}

fn take(
    ep: &mut Endpoint,
    storage: &mut Storage,
    lane: Lane,
    (functions, context): (&[CFunction], Context),
) -> Outcome<&'static mut dyn AnyCalls> {
    const { crate::lane::check_room::<Table<()>>(48 * MPB_FUNCTIONS, Calls::<Platform, 0>::EACH) };
    let entry = |&function: &CFunction| {
        Entry::new(move |caller: Rank, argument: Words| {
            let mut result = Words::default();
            let (argument, into) = (argument.as_ptr().cast(), result.as_mut_ptr().cast());
            // SAFETY: the header's contract.
            function.inspect(|function| unsafe {
                function(context.get(), caller.0.into(), argument, into)
            });
            result
        })
    };
    let functions = fill(storage, functions.iter().map(entry))?;
    let (list, place) =
        (fill(storage, functions.iter().map(|it| it as &dyn Registered))?, storage.one()?);
    let room = storage.array(ep.ranks() * Calls::<Platform, 0>::EACH)?;
    Ok(place.write(Table {
        calls: Calls::take_into(ep, lane, list, room)?,
        functions,
        ranks: ep.ranks(),
    }))
}

/// Takes both directions of `lane` for calls. Each rank gives the same lane, and its `count` functions in the
/// same order. The storage has `MPB_LANE_SIZE(ranks)` bytes. Delivery starts disabled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_take_calls(
    ep: *mut CEndpoint,
    lane: u32,
    functions: *const CFunction,
    count: usize,
    context: *mut c_void,
    storage: *mut c_void,
    size: usize,
    out: *mut *mut CCalls,
) -> Status {
    let take = |ep: &mut Endpoint, storage: &mut Storage| {
        // SAFETY: the header's contract.
        let (lane, functions) = (storage::lane(lane)?, unsafe { array(functions, count) }?);
        if functions.iter().any(Option::is_none) {
            return Err(MPB_NULL.into());
        }
        Ok(Lent::new(take(ep, storage, lane, (functions, Context::new(context)))?, ep))
    };
    // SAFETY: the header's contract.
    unsafe { take_into::<_, 4, _>(ep, (storage, size), out, take) }
}

/// Runs the function at place `function` on `target`, and waits up to `timeout_ns` until it has returned there.
/// It serves the calls that reach this rank meanwhile, and unmasks no interrupt.
///
/// The target is a rank, `MPB_ALL`, `MPB_OTHERS`, or `MPB_SET` with a `set`. Unless `results` is left out, it has
/// `MPB_CALL_BYTES` for each rank of the job, and gets those of each that answers. `missing` may be left out too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_call(
    calls: *mut CCalls,
    target: u32,
    set: *const CRankSet,
    function: u32,
    argument: *const c_void,
    len: usize,
    results: *mut c_void,
    missing: *mut CMissing,
    timeout_ns: u64,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        Lent::with(calls.cast::<CallsHandle>(), |calls| {
            let (targets, argument) = (targets(target, set)?, words(argument, len)?);
            let size = calls.ranks() * MPB_CALL_BYTES;
            let wait = if results.is_null() {
                Wait::Answers
            } else {
                Wait::Results(array_mut(results.cast(), size)?)
            };
            explain(calls.call(targets, function as usize, argument, wait, timeout_ns), missing)
        })
    }
}

/// As `mpb_call`, but waits only for room in the lane. A function may post.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_post(
    calls: *mut CCalls,
    target: u32,
    set: *const CRankSet,
    function: u32,
    argument: *const c_void,
    len: usize,
    missing: *mut CMissing,
    timeout_ns: u64,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        Lent::with(calls.cast::<CallsHandle>(), |calls| {
            let (targets, argument) = (targets(target, set)?, words(argument, len)?);
            explain(
                calls.call(targets, function as usize, argument, Wait::Room, timeout_ns),
                missing,
            )
        })
    }
}

pub(crate) unsafe fn targets(target: u32, set: *const CRankSet) -> Outcome<Targets> {
    Ok(match target {
        MPB_ALL => Targets::All,
        MPB_OTHERS => Targets::Others,
        // SAFETY: the header's contract.
        MPB_SET => mpb::RankSet::from_words(unsafe { reference(set) }?.words).into(),
        rank => storage::rank(rank)?.into(),
    })
}

unsafe fn words(argument: *const c_void, len: usize) -> Outcome<Words> {
    let mut words = Words::default();
    let room = words.as_mut_bytes().get_mut(..len).ok_or(MPB_TOO_LARGE)?;
    // SAFETY: the header's contract.
    room.copy_from_slice(unsafe { array(argument.cast(), len) }?);
    Ok(words)
}

unsafe fn explain(result: Result<(), CallError>, missing: *mut CMissing) -> Outcome {
    let sets = match result {
        Err(CallError::Incomplete { late, ended, refused }) => {
            CMissing { late: late.into(), ended: ended.into(), refused: refused.into() }
        }
        _ => CMissing::default(),
    };
    // SAFETY: the header's contract.
    unsafe { report(missing, sets) };
    Ok(result?)
}

/// Has callers ring this rank's doorbell or, if `is_enabled` is 0, stop that. Calls wait meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_calls_enable(calls: *mut CCalls, is_enabled: u32) -> Status {
    // SAFETY: the header's contract.
    unsafe { Lent::run(calls.cast::<CallsHandle>(), |lane| lane.set_enabled(is_enabled != 0)) }
}

/// The call for the doorbell's handler, and for a loop that spins with interrupts masked. Runs up to 64 of the
/// functions that have been called, and rings this rank's doorbell for any more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_calls_poll(calls: *mut CCalls) -> Status {
    // SAFETY: the header's contract.
    unsafe { Lent::run(calls.cast::<CallsHandle>(), |lane| lane.poll()) }
}

/// Runs `body` with delivery enabled. Meanwhile `mpb_answer` serves the calls, or in a process a thread does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_calls_serving(
    calls: *mut CCalls,
    body: CBody,
    context: *mut c_void,
) -> Status {
    // SAFETY: the header's contract.
    unsafe { Lent::serving(calls.cast::<CallsHandle>(), body, context) }
}

/// Returns the lane to the endpoint, and ends the handle. It fails while a result is still under way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_give_back_calls(ep: *mut CEndpoint, calls: *mut CCalls) -> Status {
    // SAFETY: the header's contract.
    unsafe { Lent::give_back(ep, calls.cast::<CallsHandle>()) }
}
