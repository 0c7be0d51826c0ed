//! The instructions that a guest ran, from QEMU's log.
//!
//! QEMU lists a block's instructions when it translates them, and names the block each time that
//! it runs. With no interrupt and no fault, a block runs to its end.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};

/// Has QEMU write that log for the code of `elf`, and leave out the firmware's.
pub fn qemu_flags(elf: &[u8], log: &Path) -> Result<Vec<String>> {
    let elf = object::File::parse(elf)?;
    let text = elf.section_by_name(".text").context("the kernel has no code")?;
    let range = format!("{:#x}+{:#x}", text.address(), text.size());
    let flags = ["-d", "in_asm,exec,nochain", "-dfilter", &range, "-D", &log.to_string_lossy()];
    Ok(flags.map(String::from).into())
}

/// How the names start of the functions that stand for another core, and how those end that they run there.
/// Neither counts for their caller.
const OTHER_CORE: &str = "other_core";
const HANDLER: &str = "_serve";

/// A run of instructions that is entered only at its start.
struct Block<'l> {
    function: &'l str,
    /// Each one's line in the log.
    instructions: Vec<&'l str>,
}

pub struct Trace<'l> {
    blocks: Vec<Block<'l>>,
    /// The places in `blocks` of those that ran, in order.
    path: Vec<usize>,
}

impl<'l> Trace<'l> {
    pub fn parse(log: &'l str) -> Result<Self> {
        let (mut blocks, mut path, mut places) = (Vec::new(), Vec::new(), HashMap::new());
        let mut is_new = false;
        for line in log.lines() {
            if let Some(function) = line.strip_prefix("IN:") {
                blocks.push(Block { function: function.trim(), instructions: Vec::new() });
                is_new = true;
            } else if let Some(run) = line.strip_prefix("Trace ") {
                // What follows the CPU's number tells this translation from all others.
                if std::mem::take(&mut is_new) {
                    places.insert(run, blocks.len() - 1);
                }
                path.push(*places.get(run).with_context(|| format!("no listing for {line}"))?);
            } else if line.starts_with("Stopped execution") {
                // QEMU has left that block before its first instruction, to do work of its own.
                path.pop();
            } else if let Some(block) = blocks.last_mut().filter(|_| is_instruction(line)) {
                block.instructions.push(line);
            }
        }
        let is_listed = blocks.iter().all(|block| !block.instructions.is_empty());
        ensure!(is_listed, "this QEMU was built with no disassembler");
        Ok(Trace { blocks, path })
    }

    /// Each call of `function`, from its first instruction until its caller runs again.
    pub fn calls_of(&self, function: &str) -> Vec<Call<'l>> {
        let mut path = self.path.iter().map(|&place| &self.blocks[place]).peekable();
        let mut calls = Vec::new();
        while let Some(caller) = path.next() {
            if path.peek().is_some_and(|block| block.function == function) {
                let (mut steps, mut is_elsewhere) = (Vec::new(), false);
                while let Some(block) = path.next_if(|block| block.function != caller.function) {
                    if block.function.starts_with(OTHER_CORE) {
                        is_elsewhere = path.peek().is_some_and(|it| it.function.ends_with(HANDLER));
                    } else if !is_elsewhere {
                        steps.extend(block.instructions.iter().map(|&line| (block.function, line)));
                    }
                }
                // QEMU runs one with a `rep` prefix again and again.
                steps.dedup();
                calls.push(Call(steps));
            }
        }
        calls
    }
}

/// The bytes of a long x86 instruction run on into a line that has nothing else.
fn is_instruction(line: &str) -> bool {
    line.starts_with("0x") && line.split_whitespace().skip(1).any(|word| word.len() != 2)
}

/// The function and the line of each instruction of one call.
pub struct Call<'l>(Vec<(&'l str, &'l str)>);

impl Call<'_> {
    pub fn len(&self) -> usize {
        self.0.len()
    }
}

impl fmt::Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for run in self.0.chunk_by(|a, b| a.0 == b.0) {
            writeln!(f, "  {} in {:#}", run.len(), rustc_demangle::demangle(run[0].0))?;
            run.iter().try_for_each(|(_, line)| writeln!(f, "    {line}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = "\
IN: main
0x10:  e8 0b 00 00 00           callq    0x20
Trace 0: 0x7f00 [0/10/0/0] main
IN: counted
0x20:  48 b8 01 02 03 04 05 06  movabsq  $0x807060504030201, %rax
0x28:  07 08
0x2a:  f3 a4                    rep movsb (%rsi), (%rdi)
Trace 0: 0x7f10 [0/20/0/0] counted
IN: counted
0x2a:  f3 a4                    rep movsb (%rsi), (%rdi)
Trace 0: 0x7f20 [0/2a/0/0] counted
Trace 0: 0x7f20 [0/2a/0/0] counted
IN: callee
0x30:  c3                       retq
Trace 0: 0x7f30 [0/30/0/0] callee
Trace 0: 0x7f10 [0/20/0/0] counted
Stopped execution of TB chain before 0x7f10 [20] counted
Trace 0: 0x7f00 [0/10/0/0] main
Trace 0: 0x7f10 [0/20/0/0] counted
Trace 0: 0x7f00 [0/10/0/0] main
";

    #[test]
    fn a_call_counts_its_callees_and_each_instruction_once() {
        let calls = Trace::parse(LOG).unwrap().calls_of("counted");
        assert_eq!(calls.iter().map(Call::len).collect::<Vec<_>>(), [3, 2]);
    }
}
