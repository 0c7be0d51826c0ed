//! The release's programs, taken from the git history.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};
use xtask_build::project;

pub const COMMIT: &str = "af5ff0c4e956591cd1a5f47cfb2330666cd4286b";
/// The manual, the programs that it quotes, the examples and the C headers.
const PATHS: &str = "README.md docs examples template linker Cargo.toml \
    qemu-tests :!qemu-tests/src/bin/kernel :!qemu-tests/src/watched.rs \
    c/include c/examples c/kernel c/tests :!c/tests/header.rs rcce/include tests/frozen/rcce.c";
/// Each patch there applies an upgrade step of the changelog to those files.
const UPGRADES: &str = "tests/upgrades";

pub struct Release<'a> {
    /// Runs commands in the checkout.
    pub today: &'a Shell,
    /// Runs commands among the release's files.
    pub sh: Shell,
}

impl<'a> Release<'a> {
    /// Writes the files to `target/release-programs`, and upgrades them.
    pub fn write(today: &'a Shell) -> Result<Self> {
        let paths = PATHS.split_whitespace();
        let archive = cmd!(today, "git archive {COMMIT} {paths...}").output().with_context(|| {
            format!("the release is read from the git history, which lacks commit {COMMIT:.7}; use a full clone, or `git fetch --unshallow`")
        });
        let (archive, sh) = (archive?.stdout, today.clone());
        let folder = project::target_dir().join("release-programs");
        sh.remove_path(&folder)?;
        sh.change_dir(sh.create_dir(&folder)?);
        // Cargo goes by the files' times, so they must be newer than its last build.
        cmd!(sh, "tar --extract --touch --file=-").stdin(archive).quiet().run()?;
        cmd!(sh, "git init -q").quiet().run()?;
        let is_patch = |path: &PathBuf| path.extension().is_some_and(|end| end == "patch");
        for patch in today.read_dir(UPGRADES)?.into_iter().filter(is_patch) {
            cmd!(sh, "git apply {patch}").quiet().run()?;
        }
        Ok(Release { today, sh })
    }

    /// Replaces `old`, which the file must have.
    pub fn edit(&self, file: &str, old: &str, new: &str) -> Result<()> {
        let text = self.sh.read_file(file)?;
        ensure!(text.contains(old), "the release's {file} has no `{old}`");
        Ok(self.sh.write_file(file, text.replace(old, new))?)
    }

    /// Makes the manifest in `folder` take `package` from the checkout, where it had `path`. Today's
    /// lock file lets it share the builds of its dependencies with today's programs.
    pub fn depend_on(&self, folder: &str, path: &str, package: &str) -> Result<()> {
        let lock = format!("{folder}/Cargo.lock");
        self.sh.write_file(&lock, self.today.read_file(&lock)?)?;
        let package: PathBuf = project::root().join(package).components().collect();
        let [old, new] = [path.into(), package].map(|path| format!("path = {path:?}"));
        self.edit(&format!("{folder}/Cargo.toml"), &old, &new)
    }
}
