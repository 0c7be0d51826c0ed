//! The work that every contender does.

use std::fmt;
use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;

/// One end of a two-way connection for items of `N` bytes.
pub trait End<const N: usize>: Send + 'static {
    fn send(&mut self, item: &[u8; N]);
    fn recv(&mut self, item: &mut [u8; N]);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pattern {
    /// Each item is sent back.
    Echo,
    /// Only the first and the last are.
    Stream,
    /// None is, as sending one waits until the other end has dealt with it.
    Call,
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Pattern::Echo => "echo",
            Pattern::Stream => "stream",
            Pattern::Call => "call",
        })
    }
}

/// One thread's part in a batch of messages.
pub struct Batch<'a> {
    pub pattern: Pattern,
    pub messages: u64,
    pub leads: bool,
    pub start: &'a Barrier,
}

impl Batch<'_> {
    /// Nanoseconds for one message, one way. Every item is numbered, and checked where it arrives.
    #[inline(never)]
    fn time<const N: usize>(&self, end: &mut impl End<N>) -> f64 {
        let (messages, leads, echo) = (self.messages, self.leads, self.pattern == Pattern::Echo);
        let mut item = [0u8; N];
        self.start.wait();
        let mut start = Instant::now();
        for n in 0..messages + 1 {
            let answered = echo || (n == 0 || n == messages) && self.pattern == Pattern::Stream;
            if leads {
                item[..8].copy_from_slice(&n.to_ne_bytes());
                end.send(black_box(&item));
            }
            if !leads || answered {
                end.recv(&mut item);
                assert_eq!(black_box(&item)[..8], n.to_ne_bytes());
            }
            if !leads && answered {
                end.send(&item);
            }
            if n == 0 {
                start = Instant::now(); // Both threads are awake by now.
            }
        }
        start.elapsed().as_nanos() as f64 / (messages * (1 + u64::from(echo))) as f64
    }
}

/// Times a batch at one end. Only this call is dynamic, and none within the batch.
pub type Side = Box<dyn FnMut(&Batch<'_>) -> f64 + Send>;

pub struct Contender {
    pub name: &'static str,
    pub sides: [Side; 2],
}

/// Keeps two ends, which different threads write, out of each other's cache lines.
#[derive(Default)]
#[repr(align(128))]
pub struct Apart<T>(pub T);

impl Contender {
    pub fn new<const N: usize>(name: &'static str, ends: [impl End<N>; 2]) -> Contender {
        let sides = ends.map(|end| -> Side {
            let mut end = Box::new(Apart(end));
            Box::new(move |batch| batch.time(&mut end.0))
        });
        Contender { name, sides }
    }
}
