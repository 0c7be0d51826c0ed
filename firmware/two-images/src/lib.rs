//! What both images share: the queues, and the board's doorbell.
#![no_std]

pub mod board;

use mpb::spsc::duplex::Duplex;
use zerocopy::{FromBytes, Immutable, IntoBytes};

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Reading {
    pub number: u32,
    pub value: f32,
}
mpb::fixed_layout!(Reading { number, value });

/// Four commands from the first image, and six readings back.
pub const QUEUES: Duplex<u32, 4, Reading, 6> = Duplex::at(0x3802_0000, 1024);

/// The command on which the second image restarts.
pub const RESTART: u32 = u32::MAX;
