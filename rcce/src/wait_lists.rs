//! iRCCE's wait lists, which programs may walk themselves.

use std::ffi::c_int;
use std::ptr;

use crate::pending::{Direction, PENDING};
use crate::request_fields::Request;
use crate::session::{Session, within};
use crate::status::{SUCCESS, give};

#[repr(C)]
struct Element {
    is_send: c_int,
    next: *mut Element,
    request: Request,
}

/// `iRCCE_WAIT_LIST`. Each element is a leaked box.
#[repr(C)]
struct List {
    first: *mut Element,
    last: *mut Element,
}

type Item = (Direction, Request);

impl Element {
    fn item(&self) -> Item {
        (if self.is_send != 0 { Direction::Send } else { Direction::Recv }, self.request)
    }
}

impl List {
    fn push(&mut self, is_send: bool, request: Request) {
        let element = Element { is_send: is_send.into(), next: ptr::null_mut(), request };
        let element = Box::into_raw(Box::new(element));
        if self.first.is_null() {
            self.first = element;
        } else {
            // SAFETY: the last element of a list that has any is alive.
            unsafe { (*self.last).next = element };
        }
        self.last = element;
    }

    /// Removes up to `most` requests that have finished, and hands each to `removed`. Says what the
    /// rest may yet do, as `Pending::outlook` does.
    fn reap(
        &mut self,
        session: &Session,
        mut most: usize,
        mut removed: impl FnMut(Item),
    ) -> Result<(), mpb::Error> {
        let (mut link, mut previous, mut outlook) = (&mut self.first, ptr::null_mut(), Ok(()));
        while most > 0 && !link.is_null() {
            // SAFETY: an element is alive until it is unlinked, and is then freed once.
            unsafe {
                let ((direction, request), next) = ((**link).item(), (**link).next);
                let its_outlook = session.pending.outlook(direction, Some(request));
                if its_outlook.is_ok() {
                    drop(Box::from_raw(std::mem::replace(link, next)));
                    self.last = if next.is_null() { previous } else { self.last };
                    removed((direction, request));
                    most -= 1;
                } else {
                    if outlook != Err(mpb::Error::WouldBlock) {
                        outlook = its_outlook;
                    }
                    previous = *link;
                    link = &mut (*previous).next;
                }
            }
        }
        outlook
    }
}

#[unsafe(no_mangle)]
extern "C" fn iRCCE_init_wait_list(list: Option<&mut List>) {
    give(list, List { first: ptr::null_mut(), last: ptr::null_mut() });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_add_to_wait_list(
    list: &mut List,
    send: Option<Request>,
    recv: Option<Request>,
) {
    send.into_iter().for_each(|request| list.push(true, request));
    recv.into_iter().for_each(|request| list.push(false, request));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_add_send_to_wait_list(list: &mut List, request: Option<Request>) {
    request.into_iter().for_each(|request| list.push(true, request));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_add_recv_to_wait_list(list: &mut List, request: Option<Request>) {
    request.into_iter().for_each(|request| list.push(false, request));
}

/// Keeps the first status that is not a success.
fn note(status: &mut c_int, another: c_int) {
    if *status == SUCCESS {
        *status = another;
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_test_all(list: &mut List, done: Option<&mut c_int>) -> c_int {
    within("iRCCE_test_all", |session| {
        session.push();
        let mut status = SUCCESS;
        let outlook = list.reap(session, usize::MAX, |(direction, request)| {
            note(&mut status, session.pending.status(direction, Some(request)));
        });
        let is_done = session.polled(outlook).is_some();
        give(done, is_done.into());
        note(&mut status, if is_done { SUCCESS } else { PENDING });
        status
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_wait_all(list: &mut List) -> c_int {
    within("iRCCE_wait_all", |session| {
        let mut status = SUCCESS;
        // SAFETY: an element is alive while it is in the list.
        while let Some((direction, request)) = unsafe { list.first.as_ref() }.map(Element::item) {
            note(&mut status, session.wait(direction, Some(request)));
            _ = list.reap(session, 1, drop);
        }
        status
    })
}

type Output<'a> = Option<&'a mut Option<Request>>;

/// Removes the first request that has finished. `Ok(None)` if the list is empty.
fn take_any(session: &mut Session, list: &mut List) -> Result<Option<Item>, mpb::Error> {
    session.push();
    let mut found = None;
    let outlook = list.reap(session, 1, |item| found = Some(item));
    if found.is_some() { Ok(found) } else { outlook.map(|()| None) }
}

fn report(session: &Session, found: Option<Item>, send: Output, recv: Output) -> c_int {
    let if_it_is =
        |wanted| found.and_then(|(direction, request)| (direction == wanted).then_some(request));
    give(send, if_it_is(Direction::Send));
    give(recv, if_it_is(Direction::Recv));
    found.map_or(PENDING, |(direction, request)| session.pending.status(direction, Some(request)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_test_any(list: &mut List, send: Output, recv: Output) -> c_int {
    within("iRCCE_test_any", |session| {
        let found = take_any(session, list);
        let found = session.polled(found).flatten();
        report(session, found, send, recv)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_wait_any(list: &mut List, send: Output, recv: Output) -> c_int {
    within("iRCCE_wait_any", |session| {
        loop {
            match take_any(session, list) {
                Ok(found) => return report(session, found, send, recv),
                Err(mpb::Error::WouldBlock) => session.await_one(),
                Err(error) => session.die(error),
            }
        }
    })
}
