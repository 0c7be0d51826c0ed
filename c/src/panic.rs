//! Where a panic goes in a kernel.

use core::ffi::c_char;
use core::fmt::Write;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use crate::storage::Cut;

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
    let mut text = [0u8; 200];
    let [room @ .., _zero] = &mut text;
    let mut room = Cut(room);
    _ = write!(room, "mpb: {}, at ", info.message());
    if let Some(place) = info.location() {
        // The place's own `Display` would add a kilobyte.
        _ = (room.write_str(place.file()), write!(room, ":{}", place.line() as usize));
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
