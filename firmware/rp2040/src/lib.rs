//! What the programs have in common: a console, starting core 1, and the doorbell.
#![no_std]

pub mod doorbell;

use core::fmt::{self, Write};

use embassy_executor::{Executor, Spawner};
use embassy_rp::multicore::{Stack, spawn_core1};
use embassy_rp::peripherals::{CORE1, PIN_0, UART0};
use embassy_rp::uart::{Blocking, UartTx};
use embassy_rp::{Peri, pac};

/// Starts the clocks, and a console on GP0 at 115,200 baud. Gives core 1.
pub fn init() -> Peri<'static, CORE1> {
    let peripherals = embassy_rp::init(Default::default());
    let (uart, pin): (Peri<UART0>, Peri<PIN_0>) = (peripherals.UART0, peripherals.PIN_0);
    UartTx::<Blocking>::new_blocking(uart, pin, Default::default());
    peripherals.CORE1
}

/// Has core 1 run `main`, with embassy-rp's own handler on its FIFO.
pub fn start_core1(core: Peri<'static, CORE1>, main: impl FnOnce() + Send + 'static) {
    static mut STACK: Stack<{ 64 << 10 }> = Stack::new();
    let stack = &raw mut STACK;
    // SAFETY: there is only one `core`, so this runs once.
    spawn_core1(core, unsafe { &mut *stack }, move || {
        main();
        sleep()
    });
}

/// Has the calling core do nothing but take interrupts.
pub fn sleep() -> ! {
    loop {
        cortex_m::asm::wfe();
    }
}

/// Runs an executor on the calling core, with the tasks that `spawn` gives it.
pub fn run(spawn: impl FnOnce(Spawner)) -> ! {
    let executor: *mut Executor = &mut Executor::new();
    // SAFETY: this function never returns, so the executor lives for good.
    unsafe { &mut *executor }.run(spawn)
}

struct Console;

impl Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            while pac::UART0.uartfr().read().txff() {}
            pac::UART0.uartdr().write(|it| it.set_data(byte));
        }
        Ok(())
    }
}

/// Prints a line. `cargo xtask rp2040` ends a run at one that says `passed`, or that tells of a panic.
pub fn say(text: fmt::Arguments) {
    _ = write!(Console, "{text}\r\n");
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    say(format_args!(
        "panic: {} at {:?}",
        info.message(),
        info.location().map(|it| (it.file(), it.line()))
    ));
    sleep()
}
