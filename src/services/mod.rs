//! What is built on the lanes.

mod collectives;
