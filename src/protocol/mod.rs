//! The lanes, and the send and receive state machines on them.
//!
//! Nothing here waits or reads a clock. A step does bounded work and says whether it advanced.

mod layer;
mod local;
mod receiving;
mod sending;
pub(crate) mod standing;
pub(crate) mod windows;
pub(crate) mod wire;

pub(crate) use layer::Layer;
#[cfg(any(feature = "hosted", feature = "sim"))]
pub(crate) use local::Channel;
pub(crate) use local::Table;
pub use local::{Channels, Exit, Local, mark};
pub(crate) use receiving::{Arrival, Inlet, Receiving};
pub(crate) use sending::{Delivery, Sending};
pub(crate) use wire::{Express, Label, Record, Route, Wire};

/// Room for what a service must remember between calls. It starts as zeros, and the protocol never
/// looks inside.
#[derive(Clone, Copy, Debug)]
pub struct ServiceState(pub(crate) [u32; 10]);

impl ServiceState {
    pub(crate) const ZERO: ServiceState = ServiceState([0; 10]);
}

/// What one step of a state machine achieved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress<T> {
    /// Nothing, and nothing will until a peer acts.
    Idle,
    /// Something; step again.
    Advanced,
    Done(T),
}

impl<T> Progress<T> {
    #[inline]
    pub fn map<U>(self, f: impl FnOnce(T) -> U) -> Progress<U> {
        match self {
            Progress::Idle => Progress::Idle,
            Progress::Advanced => Progress::Advanced,
            Progress::Done(value) => Progress::Done(f(value)),
        }
    }

    #[inline]
    pub fn advanced_if(advanced: bool) -> Self {
        if advanced { Progress::Advanced } else { Progress::Idle }
    }
}

pub(crate) type Step<T> = Result<Progress<T>, crate::Error>;
