//! A block from every member to every member.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::agenda::{Call, Operation};
use super::team::{Transfer, check_len};
use super::{SEGMENT, Team};
use crate::{Error, Platform};

impl<P: Platform> Team<'_, P> {
    /// Sends each member its block of `input`, and puts the block that each sends in `output`.
    /// Both have one block for each member, all of one size.
    pub fn all_to_all<T, U>(&mut self, input: &T, output: &mut U) -> Result<(), Error>
    where
        T: IntoBytes + Immutable + ?Sized,
        U: FromBytes + IntoBytes + ?Sized,
    {
        self.all_to_all_bytes(input.as_bytes(), output.as_mut_bytes())
    }

    fn all_to_all_bytes(&mut self, input: &[u8], output: &mut [u8]) -> Result<(), Error> {
        let members = self.roster.len();
        let len = input.len().div_ceil(members);
        self.check_blocks(input, len)?;
        check_len(output, input.len())?;
        self.meet_then(Call::new(Operation::AllToAll, 0, len), &mut |transfer| {
            if members / 2 * len <= SEGMENT {
                transfer.relay_blocks(input, output, len)
            } else {
                transfer.swap_blocks(input, output, len)
            }
        })
    }
}

impl<P: Platform> Transfer<'_, '_, P> {
    /// Each block goes straight to its member, in a round of its own.
    fn swap_blocks(&mut self, input: &[u8], output: &mut [u8], len: usize) -> Result<(), Error> {
        for distance in 0..self.roster.len() {
            let (to, from) = self.partners(distance);
            let (block, slot) = (&input[to * len..][..len], &mut output[from * len..][..len]);
            match distance {
                0 => slot.copy_from_slice(block),
                _ => self.shift(distance, block, slot)?,
            }
        }
        Ok(())
    }

    /// Bruck's algorithm: a block makes one hop for each bit of the distance that it has to go. At
    /// each member on its way it rests in the slot of the block that comes from as far back.
    fn relay_blocks(&mut self, input: &[u8], output: &mut [u8], len: usize) -> Result<(), Error> {
        let members = self.roster.len();
        for distance in 0..members {
            let (to, from) = self.partners(distance);
            output[from * len..][..len].copy_from_slice(&input[to * len..][..len]);
        }
        let (mut outgoing, mut incoming) = ([0; SEGMENT], [0; SEGMENT]);
        for hop in (0..members.next_power_of_two().ilog2()).map(|bit| 1 << bit) {
            let travellers = (0..members).filter(|distance| distance & hop != 0).enumerate();
            for (seat, distance) in travellers.clone() {
                let slot = &output[self.partners(distance).1 * len..][..len];
                outgoing[seat * len..][..len].copy_from_slice(slot);
            }
            let load = travellers.clone().count() * len;
            self.shift(hop, &outgoing[..load], &mut incoming[..load])?;
            for (seat, distance) in travellers {
                let slot = &mut output[self.partners(distance).1 * len..][..len];
                slot.copy_from_slice(&incoming[seat * len..][..len]);
            }
        }
        Ok(())
    }
}
