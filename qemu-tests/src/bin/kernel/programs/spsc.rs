//! A typed queue between two cores that halt while they wait.

use core::time::Duration;

use mpb::spsc::{self, Notifying, Queue};
use mpb::{Endpoint, Error, Rank};

use crate::Kernel;

static NUMBERS: Queue<u64, 3> = Queue::new();

pub fn a_stream_wakes_both_ends(ep: &mut Endpoint<Kernel>, _: &mut [u8]) -> Result<(), Error> {
    let doorbell = |peer| Notifying::new(ep.port().clone(), peer);
    match ep.rank() {
        Rank(0) if ep.ranks() > 1 => {
            let mut sender = NUMBERS.try_sender(doorbell(Rank(1))).unwrap();
            (0..200).for_each(|number| sender.send(number).unwrap());
            ep.barrier()?;
        }
        Rank(1) => {
            let mut receiver = NUMBERS.try_receiver(doorbell(Rank(0))).unwrap();
            (0..200).for_each(|number| assert_eq!(receiver.recv(), Ok(number)));
            assert_eq!(receiver.recv_within(Duration::from_millis(5)), Err(spsc::Error::TimedOut));
            ep.barrier()?;
            assert_eq!(receiver.recv(), Err(spsc::Error::Gone));
        }
        _ => ep.barrier()?,
    }
    Ok(())
}
