//! Doubly linked lists through the items of a slice.

use core::num::NonZeroU32;

#[cfg(test)]
std::thread_local! {
    /// Counts this thread's visits to items, for the tests of how work grows.
    pub(super) static VISITS: core::cell::Cell<u64> = const { core::cell::Cell::new(0) };
}

/// The place of an item. No place is all zeros, so a static of empty lists costs no flash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Id(NonZeroU32);

impl Id {
    #[inline]
    pub fn new(index: usize) -> Id {
        Id(NonZeroU32::MIN.saturating_add(index as u32))
    }

    #[inline]
    pub fn index(self) -> usize {
        #[cfg(test)]
        VISITS.set(VISITS.get() + 1);
        self.0.get() as usize - 1
    }
}

/// An item's neighbours. It is in at most one list.
#[derive(Clone, Copy, Debug)]
pub(super) struct Links {
    previous: Option<Id>,
    next: Option<Id>,
}

impl Links {
    pub const NONE: Links = Links { previous: None, next: None };

    pub fn next(&self) -> Option<Id> {
        self.next
    }
}

pub(super) trait Linked {
    fn links(&mut self) -> &mut Links;
}

/// First in, first out.
#[derive(Clone, Copy, Debug)]
pub(super) struct List {
    first: Option<Id>,
    last: Option<Id>,
}

impl List {
    pub const EMPTY: List = List { first: None, last: None };

    #[inline]
    pub fn first(&self) -> Option<Id> {
        self.first
    }

    #[inline]
    pub fn push(&mut self, items: &mut [impl Linked], id: Id) {
        *items[id.index()].links() = Links { previous: self.last, next: None };
        match self.last.replace(id) {
            Some(last) => items[last.index()].links().next = Some(id),
            None => self.first = Some(id),
        }
    }

    pub fn move_last_to_front(&mut self, items: &mut [impl Linked]) {
        let Some(id) = self.last else { return };
        self.remove(items, id);
        *items[id.index()].links() = Links { previous: None, next: self.first };
        match self.first.replace(id) {
            Some(first) => items[first.index()].links().previous = Some(id),
            None => self.last = Some(id),
        }
    }

    /// `id` is in this list.
    #[inline]
    pub fn remove(&mut self, items: &mut [impl Linked], id: Id) {
        let Links { previous, next } = *items[id.index()].links();
        *previous.map_or(&mut self.first, |it| &mut items[it.index()].links().next) = next;
        *next.map_or(&mut self.last, |it| &mut items[it.index()].links().previous) = previous;
    }

    #[inline]
    pub fn pop(&mut self, items: &mut [impl Linked]) -> Option<Id> {
        self.first.inspect(|&first| self.remove(items, first))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    impl Linked for Links {
        fn links(&mut self) -> &mut Links {
            self
        }
    }

    #[test]
    fn it_does_what_a_deque_does() {
        let (mut rng, items) = (fastrand::Rng::with_seed(1), &mut [Links::NONE; 6]);
        let (mut list, mut model) = (List::EMPTY, VecDeque::new());
        for _ in 0..2000 {
            let id = Id::new(rng.usize(..items.len()));
            match model.iter().position(|&it| it == id) {
                None => (list.push(items, id), model.push_back(id)).0,
                Some(_) if rng.bool() => assert_eq!(list.pop(items), model.pop_front()),
                Some(_) if rng.bool() => (list.move_last_to_front(items), model.rotate_right(1)).0,
                Some(place) => (list.remove(items, id), model.remove(place)).0,
            }
            assert_eq!((list.first, list.last), (model.front().copied(), model.back().copied()));
        }
    }
}
