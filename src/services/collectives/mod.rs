//! Operations that all ranks take part in.

use crate::protocol::{Route, Wire};
use crate::{Endpoint, Error, Platform, Rank, Service, Tag};

impl<P: Platform> Endpoint<P> {
    /// Waits until every rank has called this.
    pub fn barrier(&mut self) -> Result<(), Error> {
        let lane = self.wire().layout().service_lane(Service::Collectives)?;
        let (me, ranks) = (self.rank().index(), self.ranks());
        let route = |index: usize| Route { peer: Rank((index % ranks) as u8), lane };
        let mut distance = 1;
        while distance < ranks {
            let (to, from) = (route(me + distance), route(me + ranks - distance));
            self.exchange("barrier", to, Tag(0), [][..].into(), from.into(), &mut [])?;
            distance *= 2;
        }
        Ok(())
    }
}
