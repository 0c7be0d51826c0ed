//! Where a panic goes in a kernel.

use core::ffi::c_char;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

type Callback = Option<unsafe extern "C" fn(text: *const c_char)>;

static CALLBACK: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

/// Only in a kernel's library. Has a panic inside mpb call `callback` with a line of text, as xv6's `panic` takes
/// it. If that is null or returns, the core executes an illegal instruction.
#[unsafe(no_mangle)]
pub extern "C" fn mpb_on_panic(callback: Option<unsafe extern "C" fn(text: *const c_char)>) {
    CALLBACK.store(callback.map_or(core::ptr::null_mut(), |it| it as *mut ()), Relaxed);
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    // `core::fmt` would add a tenth to the code of a kernel that uses only `mpb_smp_`.
    let (message, place) = (info.message().as_str().unwrap_or("a check failed"), info.location());
    let (file, line) = place.map_or(("", 0), |it| (it.file(), it.line()));
    let digits = [1000, 100, 10, 1].map(|unit| b'0' + (line / unit % 10) as u8);
    let mut text = [0u8; 200];
    let room = &mut text[..199].iter_mut();
    for part in core::hint::black_box(
        &[b"mpb: ", message.as_bytes(), b", at ", file.as_bytes(), b":", &digits][..],
    ) {
        part.iter().zip(&mut *room).for_each(|(&from, to)| *to = from);
    }
    // SAFETY: the pointer is null or a callback, and each instruction only raises an exception.
    unsafe {
        let callback = core::mem::transmute::<*mut (), Callback>(CALLBACK.load(Relaxed));
        callback.inspect(|callback| callback(text.as_ptr().cast()));
        cfg_select! {
            target_arch = "x86_64" => core::arch::asm!("ud2", options(noreturn)),
            target_arch = "riscv64" => core::arch::asm!("unimp", options(noreturn)),
            _ => core::arch::asm!("udf #0", options(noreturn)),
        }
    }
}
