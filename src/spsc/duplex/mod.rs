//! A queue in each direction between two images: programs that are built, flashed and restarted apart.
//!
//! A crate that both share declares the queues once, and each image opens its side.
//!
//! ```
//! use mpb::memory::Coherent;
//! use mpb::spsc::Polling;
//! use mpb::spsc::duplex::{Duplex, Region};
//!
//! type Queues = Duplex<u8, 4, [f32; 3], 8>;
//! static REGION: Region<{ Queues::BYTES }> = Region::new();
//! const QUEUES: Queues = Duplex::in_region(&REGION);
//!
//! // SAFETY: the region holds nothing else, and each side is opened once.
//! let (mut commands, _) = unsafe { QUEUES.first(Coherent, Polling) }?;
//! let (_, mut orders) = unsafe { QUEUES.second(Coherent, Polling) }?;
//! commands.try_send(7).unwrap();
//! assert_eq!(orders.try_recv(), Ok(7));
//! # Ok::<(), mpb::spsc::duplex::RegionError>(())
//! ```

mod declaration;
mod end;
mod item;
mod plan;
mod receiver;
mod sender;

pub use declaration::{Duplex, Ends, Mapped, RegionError};
pub use item::FixedLayout;
#[doc(hidden)]
pub use item::of_field;
pub use receiver::Receiver;
pub use sender::Sender;

pub use crate::memory::region::Region;
