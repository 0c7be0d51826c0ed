//! Ranks that come and go. Rank 0 deals numbered jobs. The others start late, and leave and return
//! with a job on its way to them. Each job must be done once, and only once.

use mpb::hotplug::{Change, View};
use mpb::{Endpoint, Error, Group, Platform, Rank, RankSet, Source, Sum, Tag};

const DEALER: Rank = Rank(0);
const VISITS: u32 = 4;
const JOBS_PER_VISIT: u32 = 5;

/// A worker has come, or has done a job. Both ask for the next.
const HELLO: Tag = Tag(0);
const DONE: Tag = Tag(1);
/// It has done its last.
const LAST: Tag = Tag(2);
const JOB: Tag = Tag(3);
const PRESENT: Tag = Tag(4);

/// What became of the jobs.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Account {
    pub done: u32,
    /// Their worker had left, so they were dealt again when it returned.
    pub dealt_again: u32,
}

/// Runs on ranks 0 to `workers`, which have joined. `rest` passes time outside mpb.
///
/// # Panics
/// If a job is lost, or done twice.
pub fn run<P: Platform>(
    ep: &mut Endpoint<P>,
    workers: usize,
    rest: impl Fn(),
) -> Result<Option<Account>, Error> {
    let mut present = RankSet::EMPTY.to_words();
    let (account, sum) = if ep.rank() == DEALER {
        let account = deal(ep, workers, rest)?;
        present = ep.present().to_words();
        let mut others = RankSet::from_words(present).without(DEALER).into_iter();
        others.try_for_each(|rank| ep.send(rank, PRESENT, &present))?;
        (Some(account), 0)
    } else {
        let sum = work(ep, rest)?;
        ep.recv(DEALER, &mut present)?;
        (None, sum)
    };

    let group = Group::new(RankSet::from_words(present))?;
    let mut team = ep.among(&group)?;
    team.reset()?;
    let jobs = workers as u32 * VISITS * JOBS_PER_VISIT;
    assert_eq!(
        team.allreduce_value(sum, Sum)?,
        (1..=jobs).sum::<u32>(),
        "the workers' jobs do not add up"
    );
    Ok(account)
}

/// Returns the sum of the numbers of its jobs.
fn work<P: Platform>(ep: &mut Endpoint<P>, rest: impl Fn()) -> Result<u32, Error> {
    let mut sum = 0;
    for visit in 1..=VISITS {
        let mut view = View::new();
        while ep.next_change(&mut view)? != Change::Joined(DEALER) {}
        ep.send(DEALER, HELLO, &0u32)?;
        for count in 1..=JOBS_PER_VISIT {
            let (job, _) = ep.recv_value::<u32>(DEALER)?;
            sum += job;
            let tag = if (visit, count) == (VISITS, JOBS_PER_VISIT) { LAST } else { DONE };
            // A message that is still on its lane when its sender returns is void.
            ep.send_sync(DEALER, tag, &job)?;
        }
        if visit < VISITS {
            ep.leave()?;
            rest();
            ep.rejoin()?;
        }
    }
    Ok(sum)
}

fn deal<P: Platform>(
    ep: &mut Endpoint<P>,
    workers: usize,
    rest: impl Fn(),
) -> Result<Account, Error> {
    let (mut account, mut view, mut dealt) = (Account::default(), View::new(), 0);
    let (mut held, mut finished) = ([None; Rank::LIMIT], 0);
    while finished < workers {
        let (job, got) = match ep.recv_value::<u32>(Source::Any) {
            Ok(message) => message,
            // Its hello comes next.
            Err(Error::Restarted(_)) => continue,
            Err(Error::Gone(_)) => {
                while ep.present().len() == 1 {
                    ep.next_change(&mut view)?;
                }
                continue;
            }
            Err(error) => return Err(error),
        };
        let held = &mut held[got.from.index()];
        if got.tag == HELLO {
            account.dealt_again += u32::from(held.is_some());
            rest();
        } else {
            assert_eq!(held.take(), Some(job), "rank {} did a job that it did not hold", got.from);
            account.done += 1;
        }
        if got.tag == LAST {
            finished += 1;
            continue;
        }
        let job = *held.get_or_insert_with(|| {
            dealt += 1;
            dealt
        });
        match ep.send(got.from, JOB, &job) {
            Ok(()) | Err(Error::Gone(_) | Error::Restarted(_)) => {}
            Err(error) => return Err(error),
        }
    }
    assert_eq!(account.done, dealt, "a job was lost");
    Ok(account)
}
