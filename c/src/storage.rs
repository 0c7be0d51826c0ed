//! What C lends and passes in: storage, handles, buffers and numbers, each checked once.

use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::slice;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use mpb::{Lane, OnLane, Rank};

use crate::atomic::update;
use crate::status::*;

/// Storage starts at a multiple of this, as that of `MPB_STORAGE` does.
pub const MPB_ALIGN: usize = 8;

/// The storage that has not been handed out yet.
pub(crate) struct Storage(&'static mut [MaybeUninit<u8>]);

impl Storage {
    pub unsafe fn new(start: *mut c_void, size: usize) -> Outcome<Storage> {
        // SAFETY: the header's contract.
        let all = unsafe { array_mut(start.cast(), size) }?;
        match start.addr() {
            0 => Err(MPB_NULL.into()),
            address if address.is_multiple_of(MPB_ALIGN) => Ok(Storage(all)),
            _ => Err(MPB_MISALIGNED.into()),
        }
    }

    pub fn array<T>(&mut self, count: usize) -> Outcome<&'static mut [MaybeUninit<T>]> {
        const { assert!(align_of::<T>() <= MPB_ALIGN) };
        let size = (count * size_of::<T>()).next_multiple_of(MPB_ALIGN);
        let room = self.0.split_off_mut(..size).ok_or(MPB_STORAGE_TOO_SMALL)?;
        // SAFETY: the room is aligned and long enough, and is handed out once.
        Ok(unsafe { slice::from_raw_parts_mut(room.as_mut_ptr().cast(), count) })
    }

    pub fn one<T>(&mut self) -> Outcome<&'static mut MaybeUninit<T>> {
        Ok(&mut self.array(1)?[0])
    }
}

/// What a C handle points to. Its first word says whether it holds a value, and of what kind.
#[repr(C)]
pub(crate) struct Handle<T, const KIND: u32> {
    state: AtomicU32,
    value: UnsafeCell<MaybeUninit<T>>,
}

impl<T, const KIND: u32> Handle<T, KIND> {
    const READY: u32 = 0x6d70_6200 + 2 * KIND;
    const IN_USE: u32 = Self::READY + 1;

    pub fn fill(place: &'static mut MaybeUninit<Self>, value: T) -> *mut Self {
        let handle = place.write(Handle { state: 0.into(), value: MaybeUninit::new(value).into() });
        // An interrupt handler may look at it at any time.
        handle.state.store(Self::READY, Release);
        handle
    }

    /// The value, for calls that may overlap.
    pub unsafe fn get<'h>(handle: *const Self) -> Outcome<&'h T> {
        // SAFETY: the header's contract.
        let handle = unsafe { reference(handle) }?;
        match handle.state.load(Acquire) {
            // SAFETY: `fill` has written it.
            state if state == Self::READY => Ok(unsafe { (*handle.value.get()).assume_init_ref() }),
            state if state == Self::IN_USE => Err(MPB_BUSY.into()),
            _ => Err(MPB_BAD_HANDLE.into()),
        }
    }

    /// Gives `call` the value for itself. Anybody else who comes here meanwhile is refused.
    pub unsafe fn with<R>(
        handle: *mut Self,
        call: impl FnOnce(&mut T) -> Outcome<R>,
    ) -> Outcome<R> {
        // SAFETY: the header's contract. `get` has checked the handle, and the state keeps others out.
        unsafe {
            Self::get(handle)?;
            (*handle).claim()?;
            let result = call((*(*handle).value.get()).assume_init_mut());
            // Unless `call` has ended it.
            if (*handle).state.load(Relaxed) == Self::IN_USE {
                (*handle).state.store(Self::READY, Release);
            }
            result
        }
    }

    fn claim(&self) -> Outcome {
        let claim = |state| (state == Self::READY).then_some(Self::IN_USE);
        if update(&self.state, claim) { Ok(()) } else { Err(MPB_BUSY.into()) }
    }

    /// Ends the handle if `call` succeeds, which has then disposed of the value.
    pub unsafe fn end(handle: *mut Self, call: impl FnOnce(&mut T) -> Outcome) -> Outcome {
        // SAFETY: the header's contract.
        unsafe {
            Self::with(handle, |value| call(value).inspect(|()| (*handle).state.store(0, Release)))
        }
    }
}

pub(crate) unsafe fn reference<'a, T>(pointer: *const T) -> Outcome<&'a T> {
    // SAFETY: the header's contract.
    Ok(&unsafe { array(pointer, 1) }?[0])
}

pub(crate) unsafe fn output<'a, T>(pointer: *mut T) -> Outcome<&'a mut MaybeUninit<T>> {
    // SAFETY: the header's contract.
    Ok(&mut unsafe { array_mut(pointer.cast(), 1) }?[0])
}

/// Writes to a pointer that may be left out.
pub(crate) unsafe fn report<T>(pointer: *mut T, value: T) {
    if !pointer.is_null() {
        // SAFETY: the header's contract.
        unsafe { pointer.write_unaligned(value) };
    }
}

/// An empty one may be null.
pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize) -> Outcome<&'a [T]> {
    // SAFETY: the header's contract.
    Ok(if check(start, count)? { unsafe { slice::from_raw_parts(start, count) } } else { &[] })
}

pub(crate) unsafe fn array_mut<'a, T>(start: *mut T, count: usize) -> Outcome<&'a mut [T]> {
    let start = if check(start, count)? { start } else { core::ptr::dangling_mut() };
    // SAFETY: the header's contract.
    Ok(unsafe { slice::from_raw_parts_mut(start, count) })
}

/// Says whether there is any item.
fn check<T>(start: *const T, count: usize) -> Outcome<bool> {
    match count {
        0 => Ok(false),
        _ if start.is_null() => Err(MPB_NULL.into()),
        _ if !start.is_aligned() => Err(MPB_MISALIGNED.into()),
        _ if count > isize::MAX as usize / size_of::<T>().max(1) => Err(MPB_TOO_LARGE.into()),
        _ => Ok(true),
    }
}

pub(crate) fn rank(rank: u32) -> Outcome<Rank> {
    Ok(Rank(rank.try_into().map_err(|_| MPB_NO_SUCH_RANK)?))
}

pub(crate) fn lane(lane: u32) -> Outcome<Lane> {
    Ok(Lane(lane.try_into().map_err(|_| MPB_NO_SUCH_LANE)?))
}

pub(crate) fn route(peer: u32, on: u32) -> Outcome<OnLane<Rank>> {
    Ok(rank(peer)?.on(lane(on)?))
}
