//! What Linux says of the threads of a process, in `/proc`. Whatever cannot be read counts as awake.
//!
//! Any thread can use a router or a half, and any executor can have a timer. So a rank that sleeps in
//! one of those is stuck only if no thread of its process can ever wake.

use std::vec::Vec;
use std::{format, fs, process, thread};

use super::os::Controls;

/// The handlers that the runtimes install: for SIGBUS and SIGSEGV, and for the C library's 32 and 33.
const RUNTIME_SIGNALS: u64 = 1 << (libc::SIGBUS - 1) | 1 << (libc::SIGSEGV - 1) | 1 << 31 | 1 << 32;

/// A thread's wait on a futex.
struct FutexWait {
    address: usize,
    has_timeout: bool,
}

/// Each thread of `process` but the caller, if only another of them or one of the job's doorbells can wake
/// any. With each comes how often it has gone to sleep, so that two equal answers show that it never woke.
///
/// A sleeper on a doorbell wakes now and then for no reason, so that count and its timeout say nothing.
/// The caller asks the doorbells instead.
pub(super) fn endless_sleeps(process: u32, controls: &Controls) -> Option<Vec<(u32, u64)>> {
    let is_own = process == process::id();
    let caller = rustix::thread::gettid().as_raw_nonzero().get() as u32;
    let read_maps = |process| fs::read_to_string(format!("/proc/{process}/maps")).ok();
    let (own_maps, maps) = (read_maps(process::id())?, read_maps(process)?);
    let (job, start) = shared_place(&own_maps, controls.all().as_ptr().addr())??;
    let doorbells = start..start + size_of_val(controls.all());
    let mut sleeps = Vec::new();
    for thread in threads(process)?.into_iter().filter(|&thread| !is_own || thread != caller) {
        let status = fs::read_to_string(format!("/proc/{process}/task/{thread}/status")).ok()?;
        let field = |name| Some(status.lines().find_map(|line| line.strip_prefix(name))?.trim());
        let has_handler = u64::from_str_radix(field("SigCgt:")?, 16).ok()? & !RUNTIME_SIGNALS != 0;
        let wait = futex_wait(process, thread)?;
        if has_handler || !field("State:")?.starts_with('S') {
            return None;
        }
        // The test harness runs each test on a named thread, and times them on the main one.
        let is_harness = is_own && thread == process && thread::current().name().is_some();
        let switches = match shared_place(&maps, wait.address)? {
            Some((file, offset)) if file == job && doorbells.contains(&offset) => 0,
            None if !wait.has_timeout => field("voluntary_ctxt_switches:")?.parse().ok()?,
            None if is_harness => 0,
            _ => return None,
        };
        sleeps.push((thread, switches));
    }
    Some(sleeps)
}

fn threads(process: u32) -> Option<Vec<u32>> {
    let entries = fs::read_dir(format!("/proc/{process}/task")).ok()?;
    entries.map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

/// The file has the number of the system call in which the thread is blocked, and then its arguments.
fn futex_wait(process: u32, thread: u32) -> Option<FutexWait> {
    let text = fs::read_to_string(format!("/proc/{process}/task/{thread}/syscall")).ok()?;
    let mut words = text.split_whitespace();
    let is_futex = words.next()?.parse() == Ok(libc::SYS_futex);
    let mut argument = || usize::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (address, operation, _, timeout) = (argument()?, argument()?, argument()?, argument()?);
    let operation = operation as i32;
    let is_wait =
        matches!(operation & libc::FUTEX_CMD_MASK, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
    (is_futex && is_wait).then_some(FutexWait { address, has_timeout: timeout != 0 })
}

/// The device and inode of what is mapped at `address`, and the offset in that. It is `Some(None)` if the
/// mapping is private, so that no other process can wake a futex there.
fn shared_place(maps: &str, address: usize) -> Option<Option<([&str; 2], usize)>> {
    let number = |text| usize::from_str_radix(text, 16).ok();
    maps.lines().find_map(|line| {
        let [range, access, offset, device, inode, ..] = Vec::from_iter(line.split(' '))[..] else {
            return None;
        };
        let (start, end) = range.split_once('-')?;
        let (range, offset) = (number(start)?..number(end)?, number(offset)?);
        let place = || ([device, inode], offset + (address - range.start));
        range.contains(&address).then(|| access.ends_with('s').then(place))
    })
}
