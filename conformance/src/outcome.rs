//! How a case ends, and the checks that end it.

use core::fmt;
use core::panic::Location;

use mpb::Error;

/// Fails the case unless `$holds`. A number after it, such as the size being tried, is reported too.
macro_rules! check {
    ($holds:expr $(, $number:expr)? $(,)?) => {{
        let holds: bool = $holds;
        if !holds {
            let failure = $crate::Failure::new(stringify!($holds))$(.with_number($number as u64))?;
            return Err(failure.into());
        }
    }};
}

/// Fails the case, which expected what the text says.
macro_rules! fail {
    ($expected:literal) => {
        return Err($crate::Failure::new($expected).into())
    };
}

/// As `check!`, for two values that must be equal.
macro_rules! check_eq {
    ($left:expr, $right:expr $(, $number:expr)? $(,)?) => {
        check!($left == $right $(, $number)?)
    };
}

/// Fails the case unless `$result` is the error `$expected`, and reports any other.
macro_rules! check_err {
    ($result:expr, $expected:expr $(,)?) => {{
        let error: Option<mpb::Error> = $result.err();
        if error != Some($expected) {
            let check = concat!(stringify!($result), " fails with ", stringify!($expected));
            return Err($crate::Failure::new(check).with_error(error).into());
        }
    }};
}

/// Skips the case unless `$holds`, which must be the same on all ranks. It comes before any message.
macro_rules! require {
    ($holds:expr, $needs:literal $(,)?) => {{
        let holds: bool = $holds;
        if !holds {
            return Err($crate::outcome::Stop::Skipped($needs));
        }
    }};
}

/// What a case and its helpers return. `?` on an [`Error`] fails the case at that place.
pub(crate) type Outcome<T = ()> = Result<T, Stop>;

/// Why a case ended early.
pub(crate) enum Stop {
    Skipped(&'static str),
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Stop::Failed(failure)
    }
}

impl From<Error> for Stop {
    #[track_caller]
    fn from(error: Error) -> Self {
        Failure::new("the call succeeds").with_error(Some(error)).into()
    }
}

/// How a case ended, if it did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// All of this rank's checks held.
    Passed,
    /// It cannot run on this job.
    Skipped {
        /// What the job lacks, such as `"three ranks"`.
        needs: &'static str,
    },
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Verdict::Passed => f.write_str("ok"),
            Verdict::Skipped { needs } => write!(f, "skipped, as it needs {needs}"),
        }
    }
}

/// A check that did not hold. Its `Display` says which, and where it is in the source.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    location: &'static Location<'static>,
    check: &'static str,
    error: Option<Error>,
    number: Option<u64>,
}

impl Failure {
    #[cold]
    #[track_caller]
    pub(crate) fn new(check: &'static str) -> Self {
        Failure { location: Location::caller(), check, error: None, number: None }
    }

    pub(crate) fn with_error(self, error: Option<Error>) -> Self {
        Failure { error, ..self }
    }

    pub(crate) fn with_number(self, number: u64) -> Self {
        Failure { number: Some(number), ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: expected that `{}`", self.location, self.check)?;
        if let Some(number) = self.number {
            write!(f, ", at {number}")?;
        }
        self.error.map_or(Ok(()), |error| write!(f, ", but: {error}"))
    }
}

impl core::error::Error for Failure {}
