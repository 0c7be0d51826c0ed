//! Shows that slow, silent work is still going on.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// Says `what` is being done. A terminal also gets a line that counts the seconds until `work` returns.
pub fn show<T>(what: &str, work: impl FnOnce() -> T) -> T {
    const CLEAR_LINE: &str = "\x1b[K";
    eprintln!("{what}");
    thread::scope(|scope| {
        let ((_working, ended), start) = (mpsc::channel::<()>(), Instant::now());
        if io::stderr().is_terminal() {
            scope.spawn(move || {
                while ended.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
                    // The cursor goes back, so that whatever `work` prints replaces this.
                    eprint!("{CLEAR_LINE}{} s\r", start.elapsed().as_secs());
                }
                eprint!("{CLEAR_LINE}");
            });
        }
        work()
    })
}
