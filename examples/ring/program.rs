//! A token goes round the ranks and counts its hops. Each rank checks the count.

use mpb::{Endpoint, Error, Platform, Rank, Tag};

const TOKEN: Tag = Tag(1);

/// Passes the token round `laps` times. Rank 0 returns the hops that it made.
pub fn run<P: Platform>(ep: &mut Endpoint<P>, laps: u32) -> Result<Option<u64>, Error> {
    let (me, ranks) = (ep.rank(), ep.ranks());
    let (previous, next) = (me.previous(ranks), me.next(ranks));
    let mut hops = 0u64;
    for lap in 0..u64::from(laps) {
        if me == Rank(0) {
            // Both at once, because a rank that is alone is its own neighbour.
            ep.sendrecv(next, TOKEN, &(hops + 1), previous, &mut hops)?;
            assert_eq!(hops, (lap + 1) * ranks as u64, "the token came back wrong");
        } else {
            ep.recv(previous, &mut hops)?;
            assert_eq!(hops, lap * ranks as u64 + u64::from(me.0), "rank {me} got a wrong token");
            ep.send(next, TOKEN, &(hops + 1))?;
        }
    }
    Ok((me == Rank(0)).then_some(hops))
}
