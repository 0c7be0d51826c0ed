//! Dividing a group.

use zerocopy::IntoBytes;

use super::call::Collective;
use super::group::Group;
use super::team::Team;
use crate::{Error, Platform, Rank};

impl<P: Platform> Team<'_, P> {
    /// Returns the group of the members that give the same `color` as this one, in the order of
    /// their `key`. Those with equal keys keep their order.
    pub fn split(&mut self, color: u16, key: u16) -> Result<Group, Error> {
        let mut choices = [[0u16; 2]; Rank::LIMIT];
        let choices = &mut choices[..self.members.len()];
        self.allgather_as(Collective::SPLIT, [color, key].as_bytes(), choices.as_mut_bytes())?;
        let same_color = choices.iter().enumerate().filter(|(_, [theirs, _])| *theirs == color);
        let same_color = same_color.map(|(place, [_, key])| (*key, place));
        // A selection sort, which needs no second list.
        let in_order = core::iter::successors(same_color.clone().min(), |last| {
            same_color.clone().filter(|entry| entry > last).min()
        });
        Group::new(in_order.map(|(_, place)| self.members.rank(place)))
    }
}
