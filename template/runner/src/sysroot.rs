//! Finds or builds `core` and `alloc` for a bare-metal target.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::progress;

const LIBRARY: &str = "lib/rustlib/src/rust/library";

/// The flags with which rustc finds `core` and `alloc` for `target`. The build script of `compiler_builtins`
/// would set `cfgs` for it.
///
/// They come from the first of these that there is: the installed target, the toolchain's rust-src,
/// conda-forge's rust-src, `rustup target add`.
pub fn flags(sh: &Shell, target: &str, cfgs: &[String]) -> Result<Vec<String>> {
    let toolchain = PathBuf::from(cmd!(sh, "rustc --print sysroot").read()?);
    if target_libs(&toolchain, target).exists() {
        return Ok(Vec::new());
    }
    let about = cmd!(sh, "rustc --version").read()?;
    let version = about.split(' ').nth(1).context("rustc gives no version")?;
    // Libraries built by one compiler are of no use to another.
    let name = about.replace(|c: char| !c.is_alphanumeric() && c != '.', "-");
    let sysroot = cache_dir()?.join("sysroots").join(name);
    let flags = vec![format!("--sysroot={}", sysroot.display())];
    if target_libs(&sysroot, target).exists() {
        return Ok(flags);
    }
    // Steps that run at once may all find it missing.
    let lock = File::create(sh.create_dir(&sysroot)?.join("lock"))?;
    lock.lock()?;
    if !target_libs(&sysroot, target).exists() {
        let Some(library) = library_source(sh, &toolchain, version)? else {
            eprintln!("there is no `core` for {target}; adding it with rustup");
            let added = cmd!(sh, "rustup target add {target}").run();
            return added
                .map(|()| Vec::new())
                .context("install the target, rust-src or micromamba");
        };
        let what = format!("building `core` for {target}, once");
        progress::show(&what, || build(sh, target, cfgs, &library, &sysroot))?;
    }
    Ok(flags)
}

/// Where things are kept that all of this user's projects can share.
pub fn cache_dir() -> Result<PathBuf> {
    let cache =
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|cache| cache.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(cache.context("there is no home folder for a cache")?.join("mpb"))
}

fn target_libs(sysroot: &Path, target: &str) -> PathBuf {
    sysroot.join("lib/rustlib").join(target).join("lib")
}

/// The source of the standard library, from the toolchain or else from conda-forge.
fn library_source(sh: &Shell, toolchain: &Path, version: &str) -> Result<Option<PathBuf>> {
    let prefix = cache_dir()?.join("rust-src").join(version);
    let fetched = prefix.join("fetched");
    if toolchain.join(LIBRARY).exists() {
        return Ok(Some(toolchain.join(LIBRARY)));
    }
    if !fetched.exists() && which::which("micromamba").is_ok() {
        sh.remove_path(&prefix)?;
        let channel = ["--override-channels", "--channel", "conda-forge"];
        let create =
            cmd!(sh, "micromamba create -qy -p {prefix} --no-deps {channel...} rust-src={version}");
        let what = format!("fetching rust-src {version} from conda-forge");
        match progress::show(&what, || create.quiet().ignore_stdout().run()) {
            Ok(()) => sh.write_file(&fetched, "")?,
            Err(error) => eprintln!("{error}"),
        }
    }
    Ok(fetched.exists().then(|| prefix.join(LIBRARY)))
}

fn build(sh: &Shell, target: &str, cfgs: &[String], library: &Path, sysroot: &Path) -> Result<()> {
    // Built aside and moved into place, so that an interrupted build is never taken for a whole one.
    let staging = tempfile::tempdir_in(sysroot)?;
    let (aside, libs) = (staging.path(), sh.create_dir(target_libs(staging.path(), target))?);
    let rustc = |name: &str, source: &str| {
        cmd!(sh, "rustc --crate-name {name} --target {target} --sysroot {aside} --out-dir {libs}")
            .args(["--edition=2024", "--crate-type=rlib", "-O", "--cap-lints=allow"])
            .args(["-Cdebuginfo=line-tables-only", "-Zforce-unstable-if-unmarked"])
            .arg(library.join(source))
            .env("RUSTC_BOOTSTRAP", "1")
            .quiet()
    };
    rustc("core", "core/src/lib.rs").run()?;
    let features = ["compiler-builtins", "mem", "unstable-intrinsics"];
    rustc("compiler_builtins", "compiler-builtins/compiler-builtins/src/lib.rs")
        .args(features.map(|feature| format!("--cfg=feature=\"{feature}\"")))
        .args(cfgs.iter().map(|cfg| format!("--cfg={cfg}")))
        .arg("--cfg=intrinsics_enabled")
        .run()?;
    rustc("alloc", "alloc/src/lib.rs").run()?;

    sh.create_dir(sysroot.join("lib/rustlib").join(target))?;
    Ok(fs::rename(libs, target_libs(sysroot, target))?)
}
