//! What the cores do together. This is the part to edit.
//!
//! It is generic over the platform, so the kernel and the tests on this machine run the same code.
#![no_std]

use core::fmt;
use core::time::Duration;

use mpb::calls::{CallError, Function, Functions, Targets};
use mpb::delivery::Deliverable;
use mpb::{Endpoint, Geometry, Lane, Rank, Tag};

pub const MAX_CORES: usize = 16;

/// The shape of the memory that `cores` cores share.
pub const fn geometry(cores: usize) -> Geometry {
    Geometry::new(cores).with_mpb_size(128 << 10)
}

/// Prints a line.
pub type Print = fn(fmt::Arguments);

/// Runs on every core.
pub fn run<P: Deliverable>(ep: &mut Endpoint<P>, print: Print) {
    greet(ep, print).expect("greeting");
    ask_all(ep, print).expect("asking");
}

/// Each core sends the next a message, and sleeps until its own has come.
fn greet<P: Deliverable>(ep: &mut Endpoint<P>, print: Print) -> Result<(), mpb::Error> {
    let (me, cores) = (ep.rank(), ep.ranks());
    ep.send(me.next(cores), Tag(0), &(100 + u32::from(me.0)))?;
    let (number, got) = ep.recv_value::<u32>(me.previous(cores))?;
    assert_eq!(number, 100 + u32::from(got.from.0));
    print(format_args!("core {me} of {cores} got {number} from core {}", got.from));
    Ok(())
}

/// Core 0 interrupts the others, and has each run a function.
fn ask_all<P: Deliverable>(ep: &mut Endpoint<P>, print: Print) -> Result<(), CallError> {
    let me = ep.rank();
    let times_rank = Function::new(|_caller: Rank, number: u32| number * u32::from(me.0));
    let functions: &Functions = &[&times_rank];
    let calls = ep.take_calls::<MAX_CORES>(Lane(1), functions)?;
    calls.serving(|| {
        if me == Rank(0) {
            let soon = calls.within(Duration::from_secs(30));
            soon.collect(Targets::Others, &times_rank, 10, |core, answer| {
                assert_eq!(answer, 10 * u32::from(core.0));
                print(format_args!("core {core} answered a call with {answer}"));
            })?;
        }
        // A core answers only while it is serving.
        Ok(ep.barrier()?)
    })
}
