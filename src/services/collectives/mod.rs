//! Operations that all members of a group take part in.
//!
//! Each begins with a [meeting](crate::protocol::meeting), which is all that a barrier or a few
//! bytes need. More data moves only once the members have found that they agree.

mod agenda;
mod all_to_all;
mod barrier;
mod broadcast;
mod gather;
mod group;
mod reduce;
mod reduction;
mod team;
mod tree;
mod world;

pub use barrier::Arrived;
#[cfg(feature = "shared")]
pub(crate) use barrier::Barrier;
pub use group::Group;
pub use reduction::{BitAnd, BitOr, BitXor, Element, Max, Min, Product, Reduction, Sum};
pub use team::Team;

/// The bytes in each of the two buffers that a collective may keep on the stack.
const SEGMENT: usize = 512;
