//! The link, on a simulated network.

mod forgeries;
mod network;
mod timeouts;

use std::time::Duration;

use mpb::link::{Identity, Key, Node};
use mpb::sim::Event;
use mpb::{Error, LayoutField, Rank, Source, Tag};

use crate::network::{INTERLEAVED, Network, PAIR};

const A: Rank = Rank(0);
const B: Rank = Rank(1);

fn conform(placement: &'static [Node], seeds: u64) {
    let wanted = std::env::var("MPB_CASE").unwrap_or_default();
    for (trouble, seed) in
        [0, 5, 30].into_iter().flat_map(|trouble| (0..seeds).map(move |seed| (trouble, seed)))
    {
        let counts = Network::new(placement, trouble, seed).run(|ep| {
            let mut scratch = vec![0; 4096];
            let cases = mpb_conformance::cases()
                .chain(mpb_conformance::halves::cases())
                .chain(mpb_conformance::shared::cases());
            for case in cases.filter(|case| case.name().contains(&wanted)) {
                case.run(ep, &mut scratch).unwrap_or_else(|failure| panic!("{case}: {failure}"));
            }
            ep.link_counts()
        });
        assert_eq!(counts[0].unwrap().foreign > 0, trouble > 0);
    }
}

#[test]
fn the_conformance_suite_between_two_nodes() {
    conform(PAIR, 4);
}

#[test]
fn the_conformance_suite_on_interleaved_nodes() {
    conform(INTERLEAVED, 2);
}

#[test]
fn the_conformance_suite_on_three_nodes() {
    conform(&[Node(0), Node(1), Node(2)], 1);
}

#[test]
fn receipts_ride_on_the_data_of_an_echo() {
    let sent = Network::new(PAIR, 0, 0).run(|ep| {
        let (other, before) = (ep.rank().next(2), ep.link_counts().sent);
        for trip in 0..200 {
            if trip % 2 == ep.rank().0 {
                ep.send(other, Tag(0), &trip).unwrap();
            } else {
                // Polled, as a rank that goes to sleep first sends what it owes.
                while ep.try_recv(other, &mut 0u8).is_err() {}
            }
        }
        ep.link_counts().sent - before
    });
    assert!(sent.iter().all(|sent| (100..105).contains(&sent.unwrap())), "{sent:?}");
}

#[test]
fn a_long_message_goes_in_batches_of_half_a_window() {
    let message: Vec<u8> = (0..20_000).map(|index| (index % 251) as u8).collect();
    for (window, batch) in [(1, 0), (2, 0), (4, 2), (32, 16)] {
        for trouble in [0, 20] {
            let mut network = Network::new(PAIR, trouble, window as u64);
            network.config = network.config.with_window(window);
            network.run(|ep| {
                let mut buffer = vec![0; message.len()];
                ep.sendrecv(ep.rank().next(2), Tag(0), &message[..], Source::Any, &mut buffer[..])
                    .unwrap();
                assert!(buffer == message, "a window of {window}");
            });
            let longest = network.longest_batch.get();
            assert!(longest == batch || trouble > 0 && longest < batch, "{longest} of {window}");
        }
    }
}

#[test]
fn the_last_messages_arrive_after_their_sender_has_returned() {
    for seed in 0..50 {
        Network::new(PAIR, 30, seed).run(|ep| {
            for number in 0..3u8 {
                match ep.rank() {
                    A => ep.send(B, Tag(0), &number).unwrap(),
                    _ => assert_eq!(ep.recv_value::<u8>(A).unwrap().0, number),
                }
            }
            assert!(ep.rank() == A || ep.probe(A) == Err(Error::Gone(A)));
        });
    }
}

#[test]
fn a_silent_rank_is_gone_after_the_patience_and_an_idle_one_is_not() {
    let mut network = Network::new(PAIR, 0, 0);
    network.config = network.config.with_patience(Duration::from_secs(1));
    let results = network.run(|ep| {
        let (other, start) = (ep.rank().next(2), ep.now());
        if ep.rank() == B {
            ep.port().core.after(Duration::from_secs(3), Event::Crash(B));
        }
        (ep.probe(other), ep.now().since(start).as_millis() / 500)
    });
    assert!(matches!(results[..], [Some((Err(Error::Gone(B)), 7 | 8)), None]), "{results:?}");
}

#[test]
fn a_restart_is_reported_and_old_datagrams_are_stale() {
    let network = Network::new(PAIR, 0, 0);
    network.run(|ep| {
        let core = ep.port().core.clone();
        if ep.rank() == B {
            ep.send_sync(A, Tag(core.restarts() as u16), &()).unwrap();
            if core.restarts() == 0 {
                core.after(Duration::ZERO, Event::Restart(B));
            }
            return;
        }
        assert_eq!(ep.recv(B, &mut ()).unwrap().tag, Tag(0));
        let old = network.log.borrow().clone();
        assert_eq!(ep.recv(Source::Any, &mut ()), Err(Error::Restarted(B)));
        let for_this_rank = old.into_iter().filter(|(to, _)| *to == A);
        network.queues.borrow_mut()[0].extend(for_this_rank.map(|(_, datagram)| datagram));
        assert_eq!(ep.recv(B, &mut ()).unwrap().tag, Tag(1));
        assert_eq!(ep.probe(B), Err(Error::Gone(B)));
        assert!(ep.link_counts().stale >= 2);
    });
}

#[test]
fn what_differs_is_named_and_another_key_is_a_stranger() {
    let join = |mtu: usize, secret: &[u8]| {
        let network = Network::new(PAIR, 0, 0);
        let run = network.sim().boot(|core| {
            let (mut config, mut identity) = (network.config, Network::identity(core));
            if core.rank() == B {
                (config, identity) =
                    (config.with_mtu(mtu), Identity { key: Key::new(secret), ..identity });
            }
            network.join(core, config, identity, &mut Box::default()).unwrap_err()
        });
        let errors = run.unwrap().results.into_iter().flatten().collect::<Vec<_>>();
        assert_eq!(network.foreign.get() > 0, secret == b"another secret");
        errors
    };
    let mismatch =
        |rank, ours, theirs| Error::Mismatch { rank, field: LayoutField::Mtu, ours, theirs };
    assert_eq!(join(400, b"the job's secret"), [mismatch(B, 300, 400), mismatch(A, 400, 300)]);
    assert_eq!(join(300, b"another secret"), [Error::Absent(B), Error::Absent(A)]);
    assert_eq!(join(9000, b"")[1], Error::PoolsTooSmall { ranks: 1, bytes: 49 * 9000 });
}

#[test]
fn a_lock_on_another_node_is_refused() {
    Network::new(INTERLEAVED, 0, 0).run(|ep| {
        let (near, far) = (Rank(ep.rank().0 ^ 2), Rank(ep.rank().0 ^ 1));
        assert!(ep.is_local(near) && !ep.is_local(far));
        assert_eq!(ep.lock(far), Err(Error::NotLocal(far)));
        assert_eq!(ep.add_to_counter(near, 1), Ok(0));
        ep.barrier().unwrap();
    });
}
