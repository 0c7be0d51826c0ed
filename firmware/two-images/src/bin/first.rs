//! The first image sends commands, and checks a reading for each. Halfway, it has the other restart.
#![no_std]
#![no_main]

use mpb::ports::cortex_m::DataCache;
use mpb::spsc::Error;
use semihosting::println;
use two_images::{QUEUES, RESTART, board};

#[cortex_m_rt::entry]
fn main() -> ! {
    // SAFETY: neither image uses the region for anything else.
    let (mut commands, mut readings) =
        unsafe { QUEUES.first(DataCache, board::doorbell()) }.unwrap();
    assert_eq!(commands.try_send(0), Err(Error::WouldBlock));
    println!("ok a side that has not come is not yet");
    board::start_second_core();

    for name in ["a stream each way", "the same, after the second image has restarted"] {
        // More are under way than either queue holds.
        (0..8).for_each(|command| commands.send(command).unwrap());
        for number in 0..1000 {
            let reading = readings.recv().unwrap();
            assert_eq!((reading.number, reading.value), (number, number as f32 / 2.0));
            commands.send(number + 8).unwrap();
        }
        println!("ok {name}");

        commands.send(RESTART).unwrap();
        let unread = core::iter::from_fn(|| {
            readings.recv().map_err(|it| assert_eq!(it, Error::Restarted)).ok()
        });
        assert!(unread.map(|it| it.number).zip(1000..).all(|(got, due)| got == due && got < 1008));
        assert_eq!(commands.send(0), Err(Error::Restarted));
    }
    println!("ok each end reports each restart once");
    semihosting::process::exit(33)
}
