//! What one step of a state machine achieved.

use super::record::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress<T> {
    /// Nothing, and nothing will until a peer acts.
    Idle,
    /// Something; step again.
    Advanced,
    Done(T),
}

impl<T> Progress<T> {
    /// Tells the steps that have only not ended from those that have failed.
    #[inline(always)]
    pub(crate) fn of(step: Result<T, Fault>) -> Result<Self, Fault> {
        match step {
            Ok(value) => Ok(Progress::Done(value)),
            Err(Fault::WouldBlock) => Ok(Progress::Idle),
            Err(Fault::Again) => Ok(Progress::Advanced),
            Err(fault) => Err(fault),
        }
    }

    #[inline]
    pub fn map<U>(self, f: impl FnOnce(T) -> U) -> Progress<U> {
        match self {
            Progress::Idle => Progress::Idle,
            Progress::Advanced => Progress::Advanced,
            Progress::Done(value) => Progress::Done(f(value)),
        }
    }

    #[inline]
    pub fn done(self) -> Option<T> {
        if let Progress::Done(value) = self { Some(value) } else { None }
    }

    #[inline]
    pub fn done_with(output: Option<T>) -> Self {
        output.map_or(Progress::Idle, Progress::Done)
    }

    #[inline]
    pub fn advanced_if(advanced: bool) -> Self {
        if advanced { Progress::Advanced } else { Progress::Idle }
    }
}

pub(crate) type Step<T> = Result<Progress<T>, crate::Error>;
