//! A block from every member to every member.

use super::call::{Call, Collective};
use super::team::{Team, check_len};
use super::transfer::{SEGMENT, Transfer};
use crate::{Error, Platform, Receivable, Sendable};

impl<P: Platform> Team<'_, P> {
    /// Sends each member its block of `input`, and puts the block that each sends in `output`.
    /// Both have one block for each member, all of one size.
    pub fn all_to_all<T, U>(&mut self, input: &T, output: &mut U) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
        U: Receivable + ?Sized,
    {
        self.all_to_all_bytes(input.as_bytes(), output.as_mut_bytes())
    }

    fn all_to_all_bytes(&mut self, input: &[u8], output: &mut [u8]) -> Result<(), Error> {
        let size = self.members.len();
        let len = input.len().div_ceil(size);
        self.check_blocks(input, len)?;
        check_len(output, input.len())?;
        self.round_then(Call::new(Collective::ALL_TO_ALL, 0, len), &mut |transfer| {
            if size / 2 * len <= SEGMENT {
                transfer.relay_blocks(input, output, len)
            } else {
                transfer.swap_blocks(input, output, len)
            }
        })
    }
}

impl<P: Platform> Transfer<'_, '_, P> {
    /// Each block goes straight to its member, in a step of its own.
    fn swap_blocks(&mut self, input: &[u8], output: &mut [u8], len: usize) -> Result<(), Error> {
        for distance in 0..self.members.len() {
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
        let size = self.members.len();
        for distance in 0..size {
            let (to, from) = self.partners(distance);
            output[from * len..][..len].copy_from_slice(&input[to * len..][..len]);
        }
        let (mut outgoing, mut incoming) = ([0; SEGMENT], [0; SEGMENT]);
        for hop in (0..size.next_power_of_two().ilog2()).map(|bit| 1 << bit) {
            let moving = (0..size).filter(|distance| distance & hop != 0).enumerate();
            for (index, distance) in moving.clone() {
                let slot = &output[self.partners(distance).1 * len..][..len];
                outgoing[index * len..][..len].copy_from_slice(slot);
            }
            let load = moving.clone().count() * len;
            self.shift(hop, &outgoing[..load], &mut incoming[..load])?;
            for (index, distance) in moving {
                let slot = &mut output[self.partners(distance).1 * len..][..len];
                slot.copy_from_slice(&incoming[index * len..][..len]);
            }
        }
        Ok(())
    }
}
