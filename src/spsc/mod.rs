//! A typed queue from one sender to one receiver, in a `static`.
//!
//! ```
//! use mpb::spsc::Queue;
//!
//! static READINGS: Queue<u64, 8> = Queue::new();
//!
//! let (mut sender, mut receiver) = READINGS.try_split().unwrap();
//! sender.try_send(42).unwrap();
//! assert_eq!(receiver.try_recv(), Ok(42));
//! ```
//!
//! The `try_` forms never wait, and suit any interrupt handler. Ends that are
//! [`Notifying`] can also block, or be awaited. Those of an [`AsyncQueue`] can be awaited with no port.
//! [`duplex`] has the queues between two programs that are built apart.

mod doorbell;
pub mod duplex;
mod error;
mod queue;
mod receiver;
mod sender;
mod typed;
pub(crate) mod waking;

pub use doorbell::{Awaitable, Doorbell, Notifying, Polling};
pub use error::{Error, SendError};
pub use queue::{Ends, Queue};
pub use receiver::{Item, Receiver};
pub use sender::{Reservation, Sender};
pub use waking::{AsyncQueue, Waking};
