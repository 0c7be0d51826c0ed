//! A job that uses every kind of line, and must survive whatever happens to its MPBs.

use std::time::Duration;

use mpb::active_messages::{Handler, HandlerId};
use mpb::sim::{STEP, Sim, Simulated};
use mpb::{Endpoint, Error, Geometry, Rank, Source, Sum, Tag};

pub const GEOMETRY: Geometry = Geometry::scc(3).with_mpb_size(2048).with_window_size(128);

type Call = fn(&mut Endpoint<Simulated>, Rank) -> Result<(), Error>;

const HANDLERS: &[Handler<bool>] = &[
    Handler::Request(|_, token, message| token.reply_medium(HandlerId(1), [], message.payload)),
    Handler::Reply(|is_answered, _, _| {
        *is_answered = true;
        Ok(())
    }),
];

const CALLS: &[Call] = &[
    |ep, next| ep.sendrecv(next, Tag(0), &[1u8; 9], Source::Any, &mut [0u8; 600]).map(drop),
    |ep, _| ep.barrier(),
    |ep, next| ep.sendrecv(next, Tag(0), &[1u8; 600], Source::Any, &mut [0u8; 600]).map(drop),
    |ep, _| ep.allreduce(&[1u32; 20], &mut [0; 20], Sum),
    |ep, next| ep.send(next, Tag(0), &[1u8; 20]),
    |ep, _| ep.borrow(Source::Any)?.read(0, &mut [0u8; 20]),
    |ep, next| ep.add_to_counter(next, 1).map(drop),
    |ep, next| {
        let (mut is_answered, mut buffer) = (false, [0; 8]);
        let mut ep = ep.serve(HANDLERS, &mut is_answered, &mut buffer)?;
        ep.request_medium(next, HandlerId(0), [1], &[2u8; 8])?;
        ep.serve_until(next, |is_answered| *is_answered)?;
        ep.barrier()
    },
];

/// Returns how many calls failed.
///
/// # Panics
/// If a rank panics, goes out of bounds or outlives a deadline.
pub fn run(sim: &Sim) -> usize {
    let (timeout, lateness) = (STEP * 30_000, STEP * 30_000);
    let run = sim.boot(|core| {
        let Ok(mut ep) = core.attach(GEOMETRY, Duration::from_secs(1)) else { return 1 };
        let next = ep.rank().next(ep.ranks());
        let failed = CALLS.iter().cycle().take(3 * CALLS.len()).filter(|call| {
            let start = ep.now();
            let result = call(&mut ep.within(timeout), next);
            assert!(ep.now().since(start) < timeout + lateness, "a call outlived its deadline");
            result.is_err()
        });
        failed.count()
    });
    run.unwrap_or_else(|failure| panic!("{failure}")).results.into_iter().flatten().sum()
}
