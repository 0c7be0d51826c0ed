//! When a segment is sent again, and when a peer is given up.

use std::time::Duration;

use mpb::sim::Event;
use mpb::{Error, Port, Source, Tag};

use crate::network::{Ep, Network, PAIR};
use crate::{A, B};

fn echo(ep: &mut Ep<'_>, trips: u64) {
    for _ in 0..trips {
        for sender in [A, B] {
            let other = ep.rank().next(2);
            if ep.rank() == sender {
                ep.send(other, Tag(0), &0u8).unwrap();
            } else {
                ep.recv(other, &mut 0u8).unwrap();
            }
        }
    }
}

fn stream(ep: &mut Ep<'_>, segments: u64) {
    for _ in 0..segments {
        match ep.rank() {
            A => ep.send(B, Tag(0), &0u8).unwrap(),
            _ => _ = ep.recv(A, &mut 0u8).unwrap(),
        }
    }
}

#[test]
fn without_loss_a_segment_is_seldom_sent_twice_at_any_round_trip() {
    const SEGMENTS: u64 = 20;
    for micros in [100, 1_000, 7_000, 40_000, 240_000, 300_000, 1_000_000] {
        for traffic in [echo, stream] {
            let network = Network::new(PAIR, 0, micros);
            network.delay.set(Duration::from_micros(micros / 2));
            let resent = network.run(|ep| {
                traffic(ep, SEGMENTS);
                ep.link_counts().resent
            });
            assert!(resent.iter().all(|it| it.unwrap() <= SEGMENTS / 5), "{micros} µs: {resent:?}");
        }
    }
}

#[test]
fn the_timeout_follows_a_round_trip_that_grows() {
    for millis in [40, 1_000] {
        let network = Network::new(PAIR, 0, 0);
        let resent = network.run(|ep| {
            echo(ep, 20);
            network.delay.set(Duration::from_millis(millis / 2));
            echo(ep, 3);
            let while_learning = ep.link_counts().resent;
            echo(ep, 10);
            ep.link_counts().resent - while_learning
        });
        assert_eq!(resent, [Some(0); 2], "{millis} ms");
    }
}

#[test]
fn ranks_that_compute_are_not_taken_for_a_slow_network() {
    for busy in [A, B] {
        let network = Network::new(PAIR, 0, 0);
        network.run(|ep| {
            let core = ep.port().core.clone();
            for _ in 0..3 {
                if ep.rank() == A {
                    ep.send(B, Tag(0), &0u8).unwrap();
                }
                if ep.rank() == busy {
                    core.pause(Duration::from_secs(3));
                }
                if ep.rank() == B {
                    ep.recv(A, &mut 0u8).unwrap();
                }
                ep.barrier().unwrap();
            }
            if ep.rank() == A {
                // Answered only if it is sent again, as B throws the first away.
                core.pause(Duration::from_millis(50));
                ep.within(Duration::from_secs(1)).send_sync(B, Tag(0), &0u8).unwrap();
            } else {
                core.pause(Duration::from_millis(100));
                network.queues.borrow_mut()[B.index()].clear();
                ep.recv(A, &mut 0u8).unwrap();
            }
        });
    }
}

#[test]
fn repeated_datagrams_do_not_keep_a_dead_rank_alive() {
    let mut network = Network::new(PAIR, 0, 0);
    network.config = network.config.with_patience(Duration::from_secs(1));
    let results = network.run(|ep| {
        echo(ep, 2);
        if ep.rank() == B {
            ep.port().core.after(Duration::from_millis(500), Event::Crash(B));
            return ep.probe(A).err();
        }
        let mut errors = (0..20).map(|_| {
            let log = network.log.borrow().clone();
            let old = log.into_iter().filter(|(to, _)| *to == A).map(|(_, datagram)| datagram);
            network.queues.borrow_mut()[A.index()].extend(old.take(60));
            ep.within(Duration::from_millis(100)).probe(B).unwrap_err()
        });
        errors.find(|error| !matches!(error, Error::TimedOut(_)))
    });
    assert_eq!(results, [Some(Some(Error::Gone(B))), None]);
}

/// A sends a message and closes within a second. Returns what B receives, and how the close ends.
fn close_after_a_send(network: &Network) -> (Result<(), Error>, Result<(), Error>) {
    let run = network.sim().boot(|core| {
        let (identity, pools) = (Network::identity(core), &mut Box::default());
        let mut ep = network.join(core, network.config, identity, pools).unwrap();
        if ep.rank() == B {
            return ep.recv(Source::Any, &mut 0u8).map(drop);
        }
        ep.send(B, Tag(0), &0u8).unwrap();
        let start = ep.now();
        let closed = ep.close(Duration::from_secs(1));
        assert!(core.now().since(start) < Duration::from_millis(1100));
        closed
    });
    let results = run.unwrap().results;
    (results[B.index()].unwrap(), results[A.index()].unwrap())
}

#[test]
fn a_close_delivers_the_last_messages() {
    for seed in 0..20 {
        assert_eq!(close_after_a_send(&Network::new(PAIR, 5, seed)), (Ok(()), Ok(())));
    }
}

#[test]
fn a_close_ends_at_its_deadline_and_both_ranks_learn_of_the_loss() {
    let network = Network::new(PAIR, 0, 0);
    network.loses_segments.set(true);
    assert_eq!(close_after_a_send(&network), (Err(Error::Gone(A)), Err(Error::TimedOut(B.into()))));
}
