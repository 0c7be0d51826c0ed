//! Operations that all members of a group take part in.
//!
//! Each begins with a [round], which is all that a barrier or a few bytes need. More data moves
//! only once the members have found that they agree.

mod all_to_all;
mod barrier;
mod broadcast;
mod call;
mod counts;
mod fault;
mod gather;
mod group;
mod members;
mod message;
mod places;
mod reduce;
mod reduce_scatter;
mod reduction;
mod reset;
mod round;
mod scan;
mod split;
mod state;
mod team;
mod transfer;
mod tree;
mod uneven;
mod world;

pub use barrier::Arrived;
#[cfg(feature = "shared")]
pub(crate) use barrier::Barrier;
pub use group::Group;
pub use places::{AnyPlace, Place};
pub use reduction::{BitAnd, BitOr, BitXor, Max, Min, Product, Reduction, Sum};
pub use team::Team;
