//! Order, back-pressure, encodings and ownership.

use embassy_futures::join::join;
use embassy_futures::select::{Either, select};
use embassy_futures::yield_now;
use mpb::tasks::{Entry, Owned, Schema, SendError};
use serde::{Deserialize, Serialize};

use super::*;
use crate::AGES;

#[test]
fn many_senders_reach_one_receiver_each_in_its_order() {
    for sim in tight_and_roomy(3, 4) {
        sim.run(|ep| {
            with_router(ep, async |ep, router| {
                let (numbers, texts) =
                    (router.sender(&NUMBERS).unwrap(), router.sender(&TEXTS).unwrap());
                let send = async {
                    for number in 0..12 {
                        numbers.send(A, number).await.unwrap();
                        texts.send(A, text(number, 25 * number as usize)).await.unwrap();
                    }
                };
                let (mut numbers, texts) =
                    (router.receiver(&NUMBERS).unwrap(), router.receiver(&TEXTS).unwrap());
                let (count, mut next) = (if ep.rank() == A { 36 } else { 0 }, [[0; 3]; 2]);
                let [next_number, next_text] = &mut next;
                let by_stream = async {
                    for _ in 0..count {
                        let (number, from) = numbers.next().await.unwrap().unwrap();
                        assert_eq!(number, next_number[from.index()]);
                        next_number[from.index()] += 1;
                    }
                };
                let by_recv = async {
                    for _ in 0..count {
                        let (got, from) = texts.recv().await.unwrap();
                        let number = &mut next_text[from.index()];
                        assert_eq!(got, text(*number, 25 * *number as usize));
                        *number += 1;
                    }
                };
                join(send, join(by_stream, by_recv)).await;
            });
        });
    }
}

#[test]
fn a_full_channel_holds_back_only_its_own_senders() {
    for sim in tight_and_roomy(2, 3) {
        sim.run(|ep| {
            with_router(ep, async |ep, router| {
                let (numbers, texts) =
                    (router.sender(&NUMBERS).unwrap(), router.sender(&TEXTS).unwrap());
                if ep.rank() == A {
                    (0..4).for_each(|number| numbers.try_send(B, number).unwrap());
                    let refused = numbers.within(AGES).send(B, 4).await.unwrap_err();
                    assert_eq!((refused.message, refused.error.cause), (4, Cause::TimedOut));
                    assert_eq!(
                        named(numbers.try_send(B, 4)),
                        Some(("numbers", Some(B), Cause::WouldBlock))
                    );
                    for number in 0..10 {
                        texts.send(B, text(number, 90)).await.unwrap();
                    }
                    // One read is enough to let it go on.
                    return numbers.send(B, 5).await.unwrap();
                }
                let (numbers, texts) =
                    (router.receiver(&NUMBERS).unwrap(), router.receiver(&TEXTS).unwrap());
                for number in 0..10 {
                    assert_eq!(texts.recv().await, Ok((text(number, 90), A)));
                }
                assert_eq!(numbers.try_recv(), Ok((0, A)));
                sleep(router, AGES).await;
                assert_eq!([(); 4].map(|()| numbers.try_recv().unwrap().0), [1, 2, 3, 5]);
                assert_eq!(named(numbers.try_recv()), Some(("numbers", None, Cause::WouldBlock)));
            });
        });
    }
}

#[test]
fn sixty_four_channels_work_among_the_48_ranks_of_the_scc() {
    const NAMES: &str = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ+-";
    const fn channel(place: usize) -> Channel<[u64; 4]> {
        Channel::new(NAMES.split_at(place).1).with_depth(1)
    }
    const MANY: &Table = &{
        let (mut table, mut place) = ([channel(0).entry(); 64], 0);
        while place < 64 {
            table[place] = channel(place).entry();
            place += 1;
        }
        table
    };
    type Storage = mpb::storage!(MANY, ranks = 48, tasks = 128);
    // A simulated core has a small stack.
    let storages = std::sync::Mutex::new(Vec::from_iter((0..48).map(|_| Box::new(Storage::new()))));
    Sim::new(Geometry::scc(48)).run(|ep| {
        let mut storage = storages.lock().unwrap().pop().unwrap();
        let (me, router) = (ep.rank().index(), &ep.take_router(LANE, MANY, &mut *storage).unwrap());
        // Rust 1.95 finds a cycle in an async closure here, as `Storage` needs a local `const fn`.
        let tasks = (0..64).map(|place| async move {
            let (channel, to) = (channel(place), Rank(((me + place) % 48) as u8));
            router.sender(&channel).unwrap().send(to, [(me * 64 + place) as u64; 4]).await.unwrap();
            // Nobody reads the first.
            if place > 0 {
                let (got, from) = router.receiver(&channel).unwrap().recv().await.unwrap();
                assert_eq!(
                    (got, (from.index() + place) % 48),
                    ([(from.index() * 64 + place) as u64; 4], me)
                );
            }
        });
        ep.port().block_on(router.run(spawn_all(tasks)));
    });
}

#[test]
fn a_receive_that_always_loses_its_select_gets_a_long_message_in_the_end() {
    for sim in tight_and_roomy(2, 3) {
        sim.run(|ep| {
            with_router(ep, async |ep, router| {
                router.sender(&TEXTS).unwrap().send(ep.rank().next(2), text(1, 290)).await.unwrap();
                let receiver = router.receiver(&TEXTS).unwrap();
                loop {
                    if let Either::First(got) = select(receiver.recv(), yield_now()).await {
                        break assert_eq!(got.unwrap().0, text(1, 290));
                    }
                }
            });
        });
    }
}

#[test]
fn the_blocking_forms_need_no_executor() {
    for sim in tight_and_roomy(2, 4) {
        sim.run(|ep| {
            let mut storage = <mpb::storage!(TABLE, ranks = 2, tasks = 1)>::new();
            let router = ep.take_router(LANE, TABLE, &mut storage).unwrap();
            let (sender, receiver) =
                (router.sender(&TEXTS).unwrap(), router.receiver(&TEXTS).unwrap());
            if ep.rank() == A {
                (0..6).for_each(|number| sender.send_blocking(B, text(number, 200)).unwrap());
                let silence = receiver.within(AGES).recv_blocking();
                assert_eq!(named(silence), Some(("texts", None, Cause::TimedOut)));
                assert_eq!(
                    router.client(&ECHO).unwrap().call_blocking(B, text(9, 99)),
                    Ok(text(9, 99))
                );
            } else {
                (0..6).for_each(|number| {
                    assert_eq!(receiver.recv_blocking(), Ok((text(number, 200), A)))
                });
                let (request, responder) = router.server(&ECHO).unwrap().next_blocking().unwrap();
                responder.reply(request).unwrap();
                router.flush_blocking(None).unwrap();
                ep.port().pause(AGES);
            }
            router.close_blocking(None).unwrap();
            assert_eq!(named(receiver.try_recv()), Some(("texts", None, Cause::Detached)));
        });
    }
}

/// Runs `program` with the table for this rank.
fn with_tables(sim: &Sim, tables: [&Table; 2], program: impl AsyncFn(&Router<'_>)) {
    sim.run(|ep| {
        let mut storage = <mpb::storage!(TABLE, ranks = 4, tasks = TASKS)>::new();
        let router = ep.take_router(LANE, tables[ep.rank().index()], &mut storage).unwrap();
        ep.port().block_on(router.run(program(&router)));
        ep.port().clone().block_on(router.run(ep.barrier_async())).unwrap();
    });
}

#[test]
fn a_message_that_is_too_large_or_does_not_decode_is_named_and_the_channel_goes_on() {
    /// Its schema is that of any vector of bytes.
    const SHORT: Channel<heapless::Vec<u8, 8>, Postcard<300>> = Channel::new("texts").with_depth(2);
    for sim in tight_and_roomy(2, 1) {
        with_tables(&sim, [&[TEXTS.entry()], &[SHORT.entry()]], async |router| {
            if let Ok(sender) = router.sender(&TEXTS) {
                let refused = sender.send(B, text(0, 299)).await.unwrap_err();
                assert_eq!(
                    refused.to_string(),
                    "`texts` with rank 1: the message is over the declared size of 300 bytes"
                );
                assert_eq!(refused.message, text(0, 299));
                assert_eq!(
                    named(sender.try_send(Rank(2), text(0, 1))),
                    Some(("texts", Some(Rank(2)), Cause::NoSuchRank { ranks: 2 }))
                );
                for len in [298, 8] {
                    sender.send(B, text(0, len)).await.unwrap();
                }
                return;
            }
            let receiver = router.receiver(&SHORT).unwrap();
            assert_eq!(named(receiver.recv().await), Some(("texts", Some(A), Cause::Undecodable)));
            assert_eq!(receiver.recv().await.unwrap().0[..], text(0, 8)[..]);
            assert_eq!(named(router.sender(&NUMBERS)), Some(("numbers", None, Cause::NotListed)));
        });
    }
}

#[test]
fn two_sides_that_disagree_both_get_a_named_error() {
    const FLOATS: Channel<f32> = Channel::new("numbers");
    const DEEPER: Channel<u32> = NUMBERS.with_depth(5);
    const RENAMED: Channel<u32> = Channel::new("others");
    let theirs: [(&[Entry], _); 4] =
        [(&[FLOATS.entry()], 0), (&[DEEPER.entry()], 1), (&[RENAMED.entry()], 2), (&[], 3)];
    for (sim, (theirs, case)) in
        tight_and_roomy(2, 1).flat_map(|sim| theirs.map(|it| (sim.clone(), it)))
    {
        let tables = [[SILENT.entry()], [SILENT.entry()]].map(Vec::from);
        let [ours, theirs] =
            [[&tables[0][..], &[NUMBERS.entry()]].concat(), [&tables[1][..], theirs].concat()];
        with_tables(&sim, [&ours, &theirs], async |router| {
            if router.rank() == A {
                let (sender, mismatch) =
                    (router.sender(&NUMBERS).unwrap(), Some(("numbers", Some(B), Cause::Mismatch)));
                sender.send(B, 1).await.unwrap();
                sleep(router, AGES).await;
                assert_eq!(named(router.flush().await), mismatch);
                assert_eq!(named(sender.send(B, 2).await), mismatch);
                assert_eq!(named(sender.ready(B).await), mismatch);
                return router.sender(&SILENT).unwrap().send(B, ()).await.unwrap();
            }
            assert_eq!(router.receiver(&SILENT).unwrap().recv().await, Ok(((), A)));
            let heard = match case {
                0 => named(router.receiver(&FLOATS).unwrap().try_recv()),
                1 => named(router.receiver(&DEEPER).unwrap().try_recv()),
                2 => named(router.receiver(&RENAMED).unwrap().try_recv()),
                _ => return,
            };
            assert_eq!(
                heard.map(|(_, rank, cause)| (rank, cause)),
                Some((Some(A), Cause::Mismatch))
            );
        });
    }
}

#[test]
fn a_variant_that_only_one_side_has_fails_a_call_by_name() {
    #[derive(Serialize, Deserialize, Schema)]
    enum Old {
        Get(u8),
    }
    #[derive(Serialize, Deserialize, Schema)]
    enum New {
        Put(u8),
        Get(u8),
    }
    const OLD: Service<Old, (), Postcard<4>> = Service::new("store");
    const NEW: Service<New, (), Postcard<4>> = Service::new("store");
    for sim in tight_and_roomy(2, 1) {
        with_tables(&sim, [&[OLD.entry()], &[NEW.entry()]], async |router| {
            let error = match router.client(&OLD) {
                Ok(client) => named(client.call(B, Old::Get(1)).await),
                Err(_) => named(router.server(&NEW).unwrap().next().await),
            };
            assert_eq!(error, Some(("store", Some(router.rank().next(2)), Cause::Mismatch)));
        });
    }
}

#[test]
fn a_buffer_changes_hands_or_else_comes_back() {
    #[expect(unsafe_code)]
    // SAFETY: only routers use the lane.
    const PAGES: Channel<Box<[usize]>, Owned> = unsafe { Channel::owned("pages") };
    #[expect(unsafe_code)]
    // SAFETY: as above.
    const WORDS: Channel<Box<u64>, Owned> = unsafe { Channel::owned("pages") };
    for sim in tight_and_roomy(2, 1) {
        let page = || {
            let mut page = Box::<[usize]>::from([0; 512]);
            page[511] = page.as_ptr().addr();
            page
        };
        with_tables(&sim, [&[PAGES.entry()]; 2], async |router| {
            router.sender(&PAGES).unwrap().send(router.rank().next(2), page()).await.unwrap();
            let (page, _) = router.receiver(&PAGES).unwrap().recv().await.unwrap();
            assert_eq!(page[511], page.as_ptr().addr());
        });
        with_tables(&sim, [&[PAGES.entry()], &[WORDS.entry()]], async |router| {
            if let Ok(sender) = router.sender(&PAGES) {
                let SendError { error, message: page } = sender.send(B, page()).await.unwrap_err();
                assert_eq!((error.cause, page[511]), (Cause::Mismatch, page.as_ptr().addr()));
            }
        });
    }
}

#[test]
fn storage_that_is_too_small_is_refused_and_takes_no_lane() {
    Sim::new(Geometry::scc(2)).run(|ep| {
        const ONE: &Table = &[NUMBERS.entry()];
        let mut small = <mpb::storage!(ONE, ranks = 2, tasks = 1)>::new();
        assert_eq!(
            ep.take_router(LANE, TABLE, &mut small).err(),
            Some(mpb::Error::StorageTooSmall)
        );
        let mut few = <mpb::storage!(ONE, ranks = 1, tasks = 1)>::new();
        let too_many = mpb::Error::TooManyRanks { ranks: 2, capacity: 1 };
        assert_eq!(ep.take_router(LANE, ONE, &mut few).err(), Some(too_many));
        let router = ep.take_router(LANE, ONE, &mut small).unwrap();
        let receiver = router.receiver(&NUMBERS).unwrap();
        let first = Task::waiting(receiver.recv());
        assert_eq!(
            named(receiver.recv_blocking()),
            Some(("numbers", None, Cause::TooManyTasks { capacity: 1 }))
        );
        drop(first);
        Task::waiting(receiver.recv());
    });
}
