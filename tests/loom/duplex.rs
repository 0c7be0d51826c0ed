//! The queues between two images.

use loom::thread::spawn;
use mpb::Rank;
use mpb::spsc::Notifying;
use mpb::spsc::duplex::{Duplex, Ends};

use crate::model::{Chip, Core, check, geometry};
use crate::{A, B};

type Queues = Duplex<u32, 1, u32, 1>;

fn open(chip: &Chip, rank: Rank) -> Ends<u32, u32, Chip, Notifying<Core>> {
    let doorbell = Notifying::new(chip.port(rank), rank.next(2));
    if rank == A {
        Queues::first_in(chip.clone(), doorbell)
    } else {
        Queues::second_in(chip.clone(), doorbell)
    }
    .unwrap()
}

#[test]
fn images_that_start_at_once_find_each_other_and_lose_no_wake_up() {
    check(geometry(2, 4, 1), 2, |chip| {
        let other = chip.clone();
        let sender = spawn(move || {
            let (mut sender, _) = open(&other, A);
            (1..=2).try_for_each(|number| sender.send(number))
        });
        let (_, mut receiver) = open(&chip, B);
        assert_eq!([receiver.recv(), receiver.recv()], [Ok(1), Ok(2)]);
        sender.join().unwrap().unwrap();
    });
}
