//! Many tasks on a rank: typed channels, and services that answer calls.
//!
//! ```
//! use embassy_futures::{block_on, join::join};
//! use mpb::tasks::{Service, Table, TaskError};
//! use mpb::{Geometry, Lane};
//!
//! const SQUARE: Service<u32, u32> = Service::new("square");
//! const TABLE: &Table = &[SQUARE.entry()];
//!
//! let squares = mpb::hosted::threads(Geometry::new(2), |ep| -> Result<u32, TaskError> {
//!     let mut storage = <mpb::storage!(TABLE, ranks = 2, tasks = 2)>::new();
//!     let router = ep.take_router(Lane(0), TABLE, &mut storage)?;
//!     let (client, server) = (router.client(&SQUARE)?, router.server(&SQUARE)?);
//!     let serve = async {
//!         let (number, responder) = server.next().await?;
//!         responder.reply(number * number)
//!     };
//!     let (served, square) = block_on(router.run(join(serve, client.call(ep.rank().next(2), 7))));
//!     served.and(square)
//! });
//! assert_eq!(squares, [Ok(49); 2]);
//! ```

mod alarms;
mod channel;
mod declaration;
mod driver;
mod encoding;
mod error;
mod faults;
mod fingerprint;
mod lane;
mod list;
mod mux;
mod owned;
mod peer;
mod records;
mod router;
mod service;
mod slots;
mod storage;
#[cfg(test)]
#[cfg(feature = "sim")]
mod tests;
mod timed;
mod waiters;
mod waiting;

pub use channel::{Receiver, Sender};
pub use declaration::{Channel, Entry, Service, Table};
#[cfg(feature = "postcard")]
pub use encoding::Postcard;
pub use encoding::{Copied, Encoding, Plain};
pub use error::{Cause, SendError, TaskError};
pub use owned::{Owned, Pointer};
pub use postcard_schema::{self, Schema};
pub use router::Router;
pub use service::{Client, Responder, Server};
#[doc(hidden)]
pub use storage::Needs;
pub use storage::{Lend, Storage};
pub use timed::TimedRouter;
