//! A multikernel-style service. Each core owns a shard of a table of counters and shares no memory
//! for it: the others reach its entries by active messages.

use mpb::active_messages::{Handler, HandlerId};
use mpb::{Endpoint, Error, Platform, Rank, Source, Sum};

const KEYS: u32 = 256;

const ADD: HandlerId = HandlerId(0);
const LOOK_UP: HandlerId = HandlerId(1);
const ANSWER: HandlerId = HandlerId(2);

struct Core {
    /// By key. Only the entries that this core owns are used.
    shard: [u32; KEYS as usize],
    answers: u32,
    latest: u32,
}

impl Core {
    fn entry(&mut self, key: u32) -> &mut u32 {
        &mut self.shard[(key % KEYS) as usize]
    }
}

const HANDLERS: &[Handler<Core>] = &[
    Handler::Request(|core, token, message| {
        let [key, amount, ..] = message.args;
        *core.entry(key) += amount;
        token.reply(ANSWER, [*core.entry(key)])
    }),
    Handler::Request(|core, token, message| token.reply(ANSWER, [*core.entry(message.args[0])])),
    Handler::Reply(|core, _, message| {
        (core.answers, core.latest) = (core.answers + 1, message.args[0]);
        Ok(())
    }),
];

/// Every core adds to every counter, then looks some up. Returns the sum of the table.
///
/// # Panics
/// If a counter is wrong.
pub fn run<P: Platform>(ep: &mut Endpoint<P>) -> Result<u32, Error> {
    let (me, ranks) = (ep.rank(), ep.ranks() as u32);
    let owner = |key: u32| Rank((key % ranks) as u8);
    let mut core = Core { shard: [0; KEYS as usize], answers: 0, latest: 0 };
    let mut ep = ep.serve(HANDLERS, &mut core, &mut [])?;

    // All the updates are under way at once. A core serves the others whenever it has to wait.
    for key in 0..KEYS {
        ep.request(owner(key), ADD, [key, key])?;
    }
    ep.serve_until(Source::Any, |core| core.answers == KEYS)?;
    ep.barrier()?;

    for (key, asked) in (u32::from(me.0)..KEYS).step_by(31).zip(KEYS + 1..) {
        ep.request(owner(key), LOOK_UP, [key])?;
        ep.serve_until(owner(key), |core| core.answers == asked)?;
        assert_eq!(ep.state().latest, key * ranks, "counter {key} is wrong");
    }
    let mine: u32 = ep.state().shard.iter().sum();
    let total = ep.allreduce_value(mine, Sum)?;
    assert_eq!(total, (0..KEYS).sum::<u32>() * ranks, "an update was lost");
    Ok(total)
}
