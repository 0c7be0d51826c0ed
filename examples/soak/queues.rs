//! Numbered items through `spsc`.

use std::thread;

use anyhow::{Context, Result, ensure};
use mpb::hosted::Job;
use mpb::memory::Direct;
use mpb::spsc::duplex::Duplex;
use mpb::spsc::{Error, Polling, Queue};

use crate::tally::Tally;

/// Which process has sent it, and its number, over more than a line.
type Item = [u32; 19];
type Queues = Duplex<Item, 500, Item, 333, 64>;

fn item(sender: u32, number: u32) -> Item {
    std::array::from_fn(|index| sender ^ number.wrapping_mul(index as u32))
}

/// Each pair of ranks is a pair of images.
pub fn between_processes(mut tally: Tally) -> Result<()> {
    let (job, rank) = Job::inherited()?.context("it needs mpbrun")?;
    let words = Queues::BYTES / size_of::<u32>();
    let memory = Direct::new([&job.heap()[rank.index() / 2 * words..][..words]]);
    let open = [Queues::first_in, Queues::second_in][rank.index() % 2];
    let (mut sender, mut receiver) = open(memory, Polling)?;
    let (me, mut sent, mut received, mut peer, mut former) =
        (fastrand::u32(..), 0, 0u32, None, None);
    loop {
        let unsent = loop {
            match sender.try_send(item(me, sent)) {
                Ok(()) => sent = sent.wrapping_add(1),
                Err(error) => break error,
            }
        };
        let unreceived = loop {
            match receiver.try_recv() {
                Ok(got) => {
                    let due = item(*peer.get_or_insert(got[0]), received);
                    ensure!(got == due && peer != former, "{got:?} came in place of {due:?}");
                    received = received.wrapping_add(1);
                    tally.add();
                }
                Err(error) => break error,
            }
        };
        if unsent == Error::Restarted {
            sent = 0;
        }
        if unreceived == Error::Restarted {
            (received, former) = (0, peer.take().or(former));
        }
        tally.check()?;
        thread::yield_now();
    }
}

pub fn between_threads(mut tally: Tally) -> Result<()> {
    let (mut sender, mut receiver) = Box::leak(Box::new(Queue::<Item, 1000>::new())).split();
    thread::spawn(move || {
        for number in 0.. {
            while sender.try_send(item(1, number)).is_err() {
                thread::yield_now();
            }
        }
    });
    let mut received = 0;
    loop {
        while let Ok(got) = receiver.try_recv() {
            ensure!(got == item(1, received), "{got:?} came in place of item {received}");
            received += 1;
            tally.add();
        }
        tally.check()?;
        thread::yield_now();
    }
}
