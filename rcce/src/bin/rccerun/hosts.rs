//! The host file: one core id on each line.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::chip::CORES;

/// The core of each of `ranks` ranks: the first ids in the file, sorted.
pub fn read(path: &Path, ranks: usize) -> Result<Vec<usize>> {
    let cores = || parse(&fs::read_to_string(path)?, ranks);
    cores().with_context(|| format!("host file {path:?}"))
}

fn parse(text: &str, ranks: usize) -> Result<Vec<usize>> {
    let mut cores = Vec::new();
    let mut line_of = [None; CORES];
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let id = line.split_once('#').map_or(line, |(id, _comment)| id).trim();
        if id.is_empty() {
            continue;
        }
        let Some(core) = id.parse().ok().filter(|&core: &usize| core < CORES) else {
            bail!("line {number}: {id:?} is not a core id from 0 to {}", CORES - 1);
        };
        if let Some(first) = line_of[core].replace(number) {
            bail!("line {number}: core {core} is already on line {first}");
        }
        cores.push(core);
    }
    ensure!(cores.len() >= ranks, "-nue asks for {ranks} cores, but it lists {}", cores.len());
    cores.truncate(ranks);
    cores.sort_unstable();
    Ok(cores)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn the_way_a_file_was_saved_makes_no_difference() {
        for text in [
            "47\n08\n00\n01\n",
            "47\r\n08\r\n00\r\n01\r\n",
            "\n47\n\n \n8\n0",
            "47  \n\t08\t\n 00 \r\n",
            "\u{feff}47\n08\n00\n",
            "# corners\n47 # far\n08\n00\n",
        ] {
            assert_eq!(parse(text, 3).unwrap(), [0, 8, 47], "{text:?}");
        }
    }

    #[test]
    fn a_bad_line_is_refused_by_its_number_even_if_it_is_not_needed() {
        for (text, refusal) in [
            ("0\n\n1\n01\n", "line 4: core 1 is already on line 3"),
            ("0\r\n48\r\n", "line 2: \"48\" is not a core id from 0 to 47"),
            ("-1\n", "line 1: \"-1\" is not a core id from 0 to 47"),
            ("0 1\n", "line 1: \"0 1\" is not a core id from 0 to 47"),
            ("0\n1\nrck02\n", "line 3: \"rck02\" is not a core id from 0 to 47"),
            ("5\n", "-nue asks for 2 cores, but it lists 1"),
        ] {
            assert_eq!(parse(text, 2).unwrap_err().to_string(), refusal);
        }
    }
}
