//! Shows that slow, silent work is still going on.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(3);

/// Says `what` is being done, and then for how long, until `work` returns.
pub fn show<T>(what: &str, work: impl FnOnce() -> T) -> T {
    eprintln!("{what}");
    thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            let start = Instant::now();
            while ended.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                eprintln!("{what}: {} s so far", start.elapsed().as_secs());
            }
        });
        work()
    })
}
