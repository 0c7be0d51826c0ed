//! A case, and what keeps one case apart from the next.

use core::fmt;

use mpb::{Endpoint, Error, Lane, Platform, Rank, Service, Source, Tag};

use crate::outcome::{Failure, Outcome, Stop, Verdict};

/// The fewest bytes of scratch with which the cases run.
///
/// They scale to what they are given. None is skipped for want of scratch with eight times the
/// highest [eager limit](Endpoint::eager_limit_on), and more than three MPBs' worth adds nothing.
pub const MIN_SCRATCH: usize = 2048;

/// Lists a module's cases: functions `fn name<P: Platform>(&mut Endpoint<P>, &mut [u8]) -> Outcome`.
///
/// A case leaves every lane empty, and keeps anything large in the scratch and off the stack.
macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        cases![mpb::Platform: $($case),*];
    };
    ($platform:path: $($case:ident),*) => {
        /// The cases of this module.
        pub fn cases<P: $platform>() -> impl Iterator<Item = $crate::Case<P>> {
            // Looked up by index, so that the iterator does not carry the table on the stack.
            (0..).map_while(|index| {
                let table: &[$crate::Case<P>] = &[$($crate::Case {
                    path: concat!(module_path!(), "::", stringify!($case)),
                    body: $case,
                }),*];
                table.get(index).copied()
            })
        }
    };
}

/// One named check of a platform.
pub struct Case<P> {
    pub(crate) path: &'static str,
    pub(crate) body: fn(&mut Endpoint<P>, &mut [u8]) -> Outcome,
}

impl<P> Case<P> {
    /// Its module and name, such as `messages::a_token_goes_round`.
    pub fn name(&self) -> &'static str {
        self.path.split_once("::").map_or(self.path, |(_, name)| name)
    }
}

impl<P: Platform> Case<P> {
    /// Runs this rank's part, and returns once every rank has run its own.
    ///
    /// `scratch` has the same length on all ranks, and at least [`MIN_SCRATCH`]. Only the rank that
    /// fails is told; the others may wait for it, and no further case can be run. To bound the
    /// wait, pass `&mut ep.within(timeout)`.
    pub fn run(&self, ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Result<Verdict, Failure> {
        match self.run_and_meet(ep, scratch) {
            Ok(()) => Ok(Verdict::Passed),
            Err(Stop::Skipped(needs)) => Ok(Verdict::Skipped { needs }),
            Err(Stop::Failed(failure)) => Err(failure),
        }
    }

    fn run_and_meet(&self, ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
        check!(scratch.len() >= MIN_SCRATCH, scratch.len());
        let outcome = (self.body)(ep, scratch);
        if outcome.is_ok() {
            meet_on_empty_lanes(ep)?;
        }
        outcome
    }
}

impl<P> Clone for Case<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Copy for Case<P> {}

impl<P> fmt::Display for Case<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl<P> fmt::Debug for Case<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Case").field(&self.name()).finish()
    }
}

fn meet_on_empty_lanes<P: Platform>(ep: &mut Endpoint<P>) -> Outcome {
    if ep.geometry().has(Service::Collectives) {
        ep.barrier()?;
        check_lanes_are_empty(ep)?;
        return Ok(ep.barrier()?);
    }
    // With no barrier, a token makes three laps: all have finished, all have checked, all may go
    // on. Rank 0 starts it, so only that rank can use a wildcard without catching the token.
    let (me, ranks) = (ep.rank(), ep.ranks());
    for lap in 0..3 {
        if (me, lap) != (Rank(0), 0) {
            check_eq!(ep.recv(me.previous(ranks), &mut ())?.tag, TOKEN);
        }
        if lap == 1 {
            check_lanes_are_empty(ep)?;
        }
        if (me.next(ranks), lap) != (Rank(0), 2) {
            ep.send(me.next(ranks), TOKEN, &())?;
        }
    }
    Ok(())
}

const TOKEN: Tag = Tag(0x70ce);

fn check_lanes_are_empty<P: Platform>(ep: &mut Endpoint<P>) -> Outcome {
    for lane in 0..ep.geometry().user_lanes() {
        check_err!(ep.try_probe(Source::Any.on(Lane(lane as u8))), Error::WouldBlock);
    }
    Ok(())
}
