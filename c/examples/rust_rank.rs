//! One job of two languages. It starts `hello.c`, whose path it is given, as rank 0, and is rank 1 itself.

use std::error::Error;
use std::process::Command;

use mpb::hosted::Job;
use mpb::{Geometry, Rank, Sum, Tag};

fn main() -> Result<(), Box<dyn Error>> {
    let (job, program) = (Job::new(Geometry::new(2))?, std::env::args_os().nth(1));
    let mut command = Command::new(program.ok_or("usage: rust_rank PROGRAM")?);
    job.enlist(Rank(0), &mut command);
    let mut c_rank = command.spawn()?;

    let (mut ep, mut text) = (job.attach(Rank(1))?, [0u8; 6]);
    ep.send(Rank(0), Tag(0), b"Rust\0")?;
    assert_eq!((ep.recv(Rank(0), &mut text)?.tag, &text), (Tag(7), b"hello\0"));
    assert_eq!(ep.allreduce_value(1u32, Sum)?, 1);
    assert!(c_rank.wait()?.success());
    Ok(())
}
