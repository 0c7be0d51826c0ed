//! `cargo xtask run`: an example as processes.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use xshell::Shell;

use crate::project;

/// Build an example for release and start it under mpbrun
#[derive(clap::Args)]
#[command(
    override_usage = "cargo xtask run -n N [MPBRUN FLAGS] EXAMPLE [ARGS]...\n       cargo xtask run scaling [FILE.svg]"
)]
pub struct Args {
    /// mpbrun's command line, with the name of an example as the program
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

pub fn main(sh: &Shell, Args { mut words }: Args) -> Result<ExitCode> {
    let examples = examples(sh)?;
    let place = (words.iter().position(|word| examples.iter().any(|example| *word == **example)))
        .with_context(|| format!("name one of the examples: {}", examples.join(", ")))?;
    let is_given = |flag: &str| {
        words[..place].iter().any(|it| it.as_encoded_bytes().starts_with(flag.as_bytes()))
    };
    let features =
        [("link", is_given("--nodes")), ("trace", is_given("--trace") || is_given("--stats"))];
    let features: Vec<_> =
        features.iter().filter(|(_, is_needed)| *is_needed).map(|it| it.0).collect();
    let is_simulated = words[0] == "scaling";
    words[place] =
        project::build_example_with(sh, &words[place].to_string_lossy(), &features)?.into();
    if is_simulated {
        return Err(Command::new(&words[0]).args(&words[1..]).exec()).context("cannot start it");
    }
    // mpbrun takes this process's place, so that signals and the exit status are its own.
    Err(Command::new(project::build_mpbrun(sh)?).args(words).exec()).context("cannot start mpbrun")
}

/// The names of mpb's examples, wherever their sources lie.
fn examples(sh: &Shell) -> Result<Vec<String>> {
    let manifest: toml::Table = sh.read_file("Cargo.toml")?.parse()?;
    let declared = manifest["example"].as_array().into_iter().flatten();
    let declared = declared.filter_map(|example| example["name"].as_str().map(String::from));
    let is_example = |path: &&std::path::PathBuf| {
        path.join("main.rs").exists() || path.extension().is_some_and(|end| end == "rs")
    };
    let paths = sh.read_dir("examples")?;
    let found = paths.iter().filter(is_example).filter_map(|path| path.file_stem());
    Ok(declared.chain(found.map(|name| name.to_string_lossy().into())).collect())
}
