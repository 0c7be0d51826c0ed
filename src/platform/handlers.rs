//! The handlers that one core's doorbell runs, each for as long as a call on some stack lasts.

#![allow(unsafe_code)]

use core::cell::Cell;
use core::mem;
use core::ptr::NonNull;

use crate::on_drop::OnDrop;

type Link = Cell<Option<NonNull<Entry>>>;

struct Entry {
    /// It lives only as long as the entry is listed.
    handler: &'static dyn Fn(),
    next: Link,
}

/// A list through the stack frames of [`Handlers::with`], newest first.
#[derive(Default)]
pub(crate) struct Handlers(Link);

// SAFETY: an entry is listed only while `with` borrows the list, so a list that moves is empty.
unsafe impl Send for Handlers {}

// A panic takes its entries off the list.
impl core::panic::UnwindSafe for Handlers {}

impl Handlers {
    pub const fn new() -> Self {
        Handlers(Cell::new(None))
    }

    #[cfg(feature = "sim")]
    pub fn is_empty(&self) -> bool {
        self.0.get().is_none()
    }

    /// Lists `handler` while `body` runs. `masked` keeps `run` and other changes of the list away.
    pub fn with<R>(
        &self,
        masked: impl Fn(&dyn Fn()),
        handler: &dyn Fn(),
        body: impl FnOnce() -> R,
    ) -> R {
        // SAFETY: the entry leaves the list before this call ends, however it ends.
        let handler = unsafe { mem::transmute::<&dyn Fn(), &'static dyn Fn()>(handler) };
        let entry = &Entry { handler, next: Cell::new(None) };
        // Threads that preempt each other may end in any order, so it need not be the first by then.
        let _unlist = OnDrop(|| {
            masked(&|| {
                if let Some(link) = self.links().find(|link| link.get() == Some(entry.into())) {
                    link.set(entry.next.get());
                }
            });
        });
        masked(&|| entry.next.set(self.0.replace(Some(entry.into()))));
        body()
    }

    /// Runs each handler, with interrupts masked.
    #[inline]
    pub fn run(&self) {
        self.links().filter_map(Self::follow).for_each(|entry| (entry.handler)());
    }

    #[inline]
    fn links(&self) -> impl Iterator<Item = &Link> {
        core::iter::successors(Some(&self.0), |link| Some(&Self::follow(link)?.next))
    }

    #[inline]
    fn follow(link: &Link) -> Option<&Entry> {
        // SAFETY: a listed entry is alive, and its owner cannot run while interrupts are masked.
        link.get().map(|entry| unsafe { entry.as_ref() })
    }
}
