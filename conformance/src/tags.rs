//! Receiving and probing by tag.

use mpb::{Endpoint, Error, Platform, Rank, Source, Tag, Unexpected};

use crate::outcome::Outcome;
use crate::roles::{Role, require_barrier, role};
use crate::transfer::{check_numbered, long_len, recv_numbered, send_numbered};

cases![
    messages_that_are_passed_over_stay_in_order,
    full_storage_names_its_limit_and_loses_nothing,
    any_source_finds_the_tag_behind_others,
    a_message_goes_to_the_earliest_request_that_matches,
];

/// What a message takes of the storage besides its bytes.
const HEADER: usize = 16;

fn messages_that_are_passed_over_stay_in_order<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let (role, long) = (role(ep)?, long_len(ep, scratch.len() / 2 - 4 * HEADER)?);
    let (buffer, storage) = scratch.split_at_mut(long);
    let lens = [5, long, 0, 9];
    match role {
        Role::Sender { to } => {
            (0..4).try_for_each(|n| send_numbered(ep, to, n, &mut buffer[..lens[n]]))?
        }
        Role::Receiver { from } => {
            let mut unexpected = Unexpected::new(storage);
            check_eq!(ep.matching(&mut unexpected).probe_tagged(from, Tag(3))?.len, 9);
            check_eq!(unexpected.len(), 3);
            let ep = &mut ep.matching(&mut unexpected);
            let too_small = Error::BufferTooSmall { from, needed: long, capacity: 1 };
            check_err!(ep.recv_tagged(from, Tag(1), &mut [0u8]), too_small);
            check_numbered(ep.recv_tagged(from, Tag(1), buffer)?, 1, buffer)?;
            check_eq!(ep.try_probe(from)?.tag, Tag(0));
            for number in [0, 2, 3] {
                recv_numbered(ep, from, number, &mut buffer[..lens[number]])?;
            }
            check_err!(ep.try_probe_tagged(from, Tag(1)), Error::WouldBlock);
        }
        Role::Bystander => {}
    }
    Ok(())
}

fn full_storage_names_its_limit_and_loses_nothing<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let (buffer, storage) = scratch[..8 + 2 * (HEADER + 8)].split_at_mut(8);
    match role(ep)? {
        Role::Sender { to } => (0..4).try_for_each(|n| send_numbered(ep, to, n, buffer))?,
        Role::Receiver { from } => {
            let full = Error::UnexpectedFull { from, len: 8, capacity: storage.len() };
            let mut unexpected = Unexpected::new(storage);
            let ep = &mut ep.matching(&mut unexpected);
            check_err!(ep.recv_tagged(from, Tag(3), buffer), full);
            // The room that the first leaves is at the front.
            for number in [0, 3, 2, 1] {
                check_numbered(ep.recv_tagged(from, Tag(number as u16), buffer)?, number, buffer)?;
            }
        }
        Role::Bystander => {}
    }
    Ok(())
}

fn any_source_finds_the_tag_behind_others<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let senders = 1..ep.ranks().min(9);
    if senders.contains(&ep.rank().index()) {
        for number in 0..4u8 {
            ep.send(Rank(0), Tag((number % 2).into()), &number)?;
        }
    } else if ep.rank() == Rank(0) {
        let mut unexpected = Unexpected::new(scratch);
        let ep = &mut ep.matching(&mut unexpected);
        for tag in [1, 0] {
            let (mut next, mut number) = ([tag; 9], 0u8);
            for _ in 0..2 * senders.len() {
                let from = ep.recv_tagged(Source::Any, Tag(tag.into()), &mut number)?.from;
                check_eq!(number, next[from.index()], from.0);
                next[from.index()] += 2;
            }
        }
    }
    Ok(())
}

/// There is no storage at all, which messages with a posted receive do not need.
fn a_message_goes_to_the_earliest_request_that_matches<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let (role, long) = (role(ep)?, long_len(ep, scratch.len())?);
    let buffer = &mut scratch[..long];
    let Role::Receiver { from } = role else {
        ep.barrier()?;
        if let Role::Sender { to } = role {
            send_numbered(ep, to, 2, buffer)?;
            [(1, 10u8), (1, 11), (7, 12)]
                .iter()
                .try_for_each(|(tag, number)| ep.send(to, Tag(*tag), number))?;
        }
        return Ok(());
    };
    let (mut unexpected, mut numbers) = (Unexpected::new([]), [0u8; 3]);
    let [first, second, third] = &mut numbers;
    let mut matching = ep.matching(&mut unexpected);
    let mut requests = matching.requests::<4>();
    requests.post_recv_tagged(from, Tag(7), third)?;
    requests.post_recv_tagged(Source::Any, Tag(1), first)?;
    requests.post_recv_tagged(from, Tag(1), second)?;
    let large = requests.post_recv_tagged(from, Tag(2), buffer)?;
    requests.barrier()?;
    let done = requests.wait(large)?;
    check_numbered(done.result?, 2, done.buffer.message())?;
    requests.finish()?;
    check_eq!(numbers, [10, 11, 12]);
    Ok(())
}
