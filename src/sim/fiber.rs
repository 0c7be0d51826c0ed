//! Stacks that take turns on one thread.
#![expect(unsafe_code)]

use core::cell::Cell;
use core::marker::PhantomData;
use core::ptr::NonNull;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};

/// That of a main thread, on which the same program would run under `mpbrun`.
const STACK_BYTES: usize = 8 << 20;

std::thread_local! {
    /// The innermost fiber that is running on this thread.
    static RUNNING: Cell<Option<NonNull<Yielder<(), ()>>>> = const { Cell::new(None) };
}

/// A call that can [`suspend`] itself.
pub(super) struct Fiber<'a>(Coroutine<(), (), ()>, PhantomData<&'a ()>);

impl<'a> Fiber<'a> {
    pub fn new(body: impl FnOnce() + 'a) -> Self {
        let stack = DefaultStack::new(STACK_BYTES).expect("no memory for a simulated core's stack");
        let enter = |yielder: &Yielder<(), ()>, ()| {
            RUNNING.set(Some(yielder.into()));
            body();
        };
        // SAFETY: the fiber cannot outlive what `body` borrows, and is never forgotten, so its
        // stack is unwound before those borrows end.
        Fiber(unsafe { Coroutine::with_stack_unchecked(stack, enter) }, PhantomData)
    }

    /// Runs it until it suspends itself or returns.
    pub fn resume(&mut self) {
        let _outer = Restore(RUNNING.take());
        self.0.resume(());
    }

    pub fn has_returned(&self) -> bool {
        self.0.done()
    }
}

struct Restore(Option<NonNull<Yielder<(), ()>>>);

impl Drop for Restore {
    fn drop(&mut self) {
        RUNNING.set(self.0);
    }
}

/// Returns from the [`Fiber::resume`] that is running the caller.
pub(super) fn suspend() {
    let yielder = RUNNING.take().expect("a simulated core was used after its run");
    // SAFETY: `RUNNING` is only ever set between a fiber's being resumed and its suspending or
    // ending, and all that time its yielder is alive on its stack.
    unsafe { yielder.as_ref() }.suspend(());
    RUNNING.set(Some(yielder));
}
