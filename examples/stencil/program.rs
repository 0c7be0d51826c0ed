//! 2-D heat diffusion. Each rank has a band of rows, and swaps its edges with its neighbours while
//! it works on the inside.

use core::ops::Range;

use mpb::{Endpoint, Error, Platform, Rank, Tag};

use super::plate::{self, COLUMNS, ROWS, Row};

const HALO: Tag = Tag(1);
const CHECKSUM: Tag = Tag(2);

/// Room for a band before and after a step, with a halo row on either side.
pub type Bands = [[Row; ROWS + 2]; 2];

/// Lets the heat spread for `steps`. Rank 0 returns the checksum of the whole plate.
pub fn run<P: Platform>(
    ep: &mut Endpoint<P>,
    steps: u32,
    bands: &mut Bands,
) -> Result<Option<u64>, Error> {
    run_charging(ep, steps, bands, |_| ())
}

/// The same, telling `charge` of the cells that it computes. A simulator makes time of them.
pub fn run_charging<P: Platform>(
    ep: &mut Endpoint<P>,
    steps: u32,
    bands: &mut Bands,
    charge: impl Fn(usize),
) -> Result<Option<u64>, Error> {
    let relax = |old: &[Row], new: &mut [Row], rows: Range<usize>| {
        charge(rows.len() * COLUMNS);
        for (y, neighbourhood) in rows.clone().zip(old[rows.start - 1..].array_windows()) {
            new[y] = plate::relax(neighbourhood);
        }
    };
    // Ranks beyond one for each row sit it out.
    let (me, workers) = (ep.rank().index(), ep.ranks().min(ROWS));
    if me >= workers {
        return Ok(None);
    }
    let above = (me > 0).then(|| ep.rank().previous(workers));
    let below = (me + 1 < workers).then(|| ep.rank().next(workers));

    let rows = me * ROWS / workers..(me + 1) * ROWS / workers;
    let height = rows.len();
    let [mut old, mut new] = bands.each_mut().map(|band| &mut band[..height + 2]);
    old.fill([0.0; COLUMNS]);
    new.fill([0.0; COLUMNS]);
    for (row, y) in old[1..].iter_mut().zip(rows) {
        *row = plate::initial(y);
    }

    for _ in 0..steps {
        let [top_halo, own @ .., bottom_halo] = old else { unreachable!("a band has two halos") };
        let mut requests = ep.requests::<4>();
        for (neighbour, halo, edge) in [(above, top_halo, 0), (below, bottom_halo, height - 1)] {
            if let Some(neighbour) = neighbour {
                requests.post_recv(neighbour, halo)?;
                requests.post_send(neighbour, HALO, &own[edge])?;
            }
        }
        requests.span("inside", |_| relax(own, &mut new[1..], 1..height - 1));
        requests.finish()?;
        ep.span("edges", |_| [1, height].map(|y| relax(old, new, y..y + 1)));
        (old, new) = (new, old);
    }
    checksum(ep, &old[1..=height], workers)
}

/// Takes the checksum down the bands in order, and back to rank 0.
fn checksum<P: Platform>(
    ep: &mut Endpoint<P>,
    band: &[Row],
    workers: usize,
) -> Result<Option<u64>, Error> {
    let (previous, next) = (ep.rank().previous(workers), ep.rank().next(workers));
    let mut sum = plate::EMPTY_CHECKSUM;
    if ep.rank() == Rank(0) {
        ep.sendrecv(next, CHECKSUM, &plate::checksum(sum, band), previous, &mut sum)?;
        return Ok(Some(sum));
    }
    ep.recv(previous, &mut sum)?;
    ep.send(next, CHECKSUM, &plate::checksum(sum, band))?;
    Ok(None)
}
