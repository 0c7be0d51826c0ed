//! The barriers. Whatever algorithm one is named for, it is mpb's own.

use std::ffi::c_int;

use crate::chip::CORES;
use crate::collectives::Comm;
use crate::operations::Operation;
use crate::session::{Session, call, within};
use crate::status::{Error, RCCE_PENDING, Status, code};

impl Session {
    /// With no `comm`, of the world.
    pub fn barrier(&mut self, comm: Option<&Comm>) -> Status {
        let result = self.mpb.ask(Operation::Barrier(self.group(comm)?.members().into()));
        self.agreed(result)
    }

    /// Says whether all have come.
    fn try_barrier(&mut self, comm: Option<&Comm>) -> Status<bool> {
        let group = self.group(Some(comm.ok_or(Error::CommUndefined)?))?;
        match self.mpb.ask(Operation::TryBarrier(group.members().into())) {
            polled @ (Ok(_) | Err(mpb::Error::WouldBlock)) => Ok(self.polled(polled).is_some()),
            failed => self.agreed(failed).map(|()| true),
        }
    }
}

macro_rules! barriers {
    ($($blocking:ident),*; $($polled:ident),*) => {
        $(#[unsafe(no_mangle)]
        extern "C" fn $blocking(comm: Option<&Comm>) -> c_int {
            call(stringify!($blocking), |session| session.barrier(Some(comm.ok_or(Error::CommUndefined)?)))
        })*

        $(#[unsafe(no_mangle)]
        extern "C" fn $polled(comm: Option<&Comm>) -> c_int {
            match within(stringify!($polled), |session| session.try_barrier(comm)) {
                Ok(false) => RCCE_PENDING,
                over => code(over.map(drop)),
            }
        })*
    };
}

barriers! {
    RCCE_barrier, RCCE_tournament_barrier, RCCE_tournament_fixed_barrier, RCCE_dissemination_barrier,
    RCCE_TNS_barrier, RCCE_AIR_barrier, RCCE_AIR_barrier2;
    RCCE_nb_barrier, RCCE_nb_TNS_barrier, RCCE_nb_AIR_barrier
}

#[unsafe(no_mangle)]
extern "C" fn iRCCE_barrier(comm: Option<&Comm>) -> c_int {
    call("iRCCE_barrier", |session| session.barrier(comm))
}

/// `tree_t`: a member's neighbours, by their places. The root's parent is -1.
#[repr(C)]
struct Tree {
    parent: c_int,
    num_children: c_int,
    child: [c_int; CORES],
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_tree_init(
    comm: Option<&Comm>,
    tree: Option<&mut Tree>,
    children: c_int,
) -> c_int {
    call("RCCE_tree_init", |session| {
        let group = session.group(Some(comm.ok_or(Error::CommUndefined)?))?;
        let (size, me) =
            (group.members().len() as c_int, group.place_of(session.me).unwrap_or(0) as c_int);
        let (tree, fan) =
            (tree.filter(|_| children > 0).ok_or(Error::ValUndefined)?, children.min(size));
        let own = fan * me + 1..size.min(fan * (me + 1) + 1);
        let parent = if me == 0 { -1 } else { (me - 1) / fan };
        *tree = Tree { parent, num_children: own.len() as c_int, child: [-1; CORES] };
        tree.child.iter_mut().zip(own).for_each(|(child, place)| *child = place);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_tree_barrier(comm: Option<&Comm>, _: *const Tree) -> c_int {
    call("RCCE_tree_barrier", |session| session.barrier(Some(comm.ok_or(Error::CommUndefined)?)))
}
