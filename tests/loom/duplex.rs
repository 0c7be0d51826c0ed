//! The queues between two images.

use loom::thread::spawn;
use mpb::Rank;
use mpb::spsc::duplex::{Duplex, Ends};
use mpb::spsc::{Notifying, Polling};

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

#[test]
fn an_item_that_an_updated_image_writes_over_is_never_received() {
    check(geometry(2, 4, 1), 2, |chip| {
        chip.allow_races();
        let mut receiver = chip.set_up(|| {
            let (mut sender, _) = Queues::first_in(chip.clone(), Polling).unwrap();
            let (_, receiver) = Queues::second_in(chip.clone(), Polling).unwrap();
            sender.try_send(7).unwrap();
            receiver
        });
        // Its second stamp lies where that item does.
        let update = spawn(move || _ = Duplex::<(), 2, u32, 1>::first_in(chip, Polling).unwrap());
        assert!(matches!(receiver.try_recv(), Ok(7) | Err(_)));
        update.join().unwrap();
    });
}
