//! `cargo xtask c`: installs `mpb.h` and `libmpb.a`.

use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::machine::Machine;
use crate::{progress, project, setup};

/// Install include/mpb.h and lib/libmpb.a, for a C kernel or for Linux processes
#[derive(clap::Args)]
pub struct Args {
    /// What the library runs on
    #[arg(long, value_parser = ["x86_64", "riscv64", "aarch64", "cortex-m", "hosted"])]
    machine: String,
    /// Where to put include/ and lib/
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
}

pub fn main(sh: &Shell, Args { machine, prefix }: Args) -> Result<ExitCode> {
    let prefix = path::absolute(prefix)?;
    install(sh, &machine, &prefix)?;
    println!("Installed include/mpb.h and lib/libmpb.a for {machine} in {}.", prefix.display());
    Ok(ExitCode::SUCCESS)
}

pub fn install(sh: &Shell, machine: &str, prefix: &Path) -> Result<()> {
    let (include, lib) =
        (sh.create_dir(prefix.join("include"))?, sh.create_dir(prefix.join("lib"))?);
    let build = ["--package=mpb-c", "--crate-type=staticlib"];
    if machine == "hosted" {
        cmd!(sh, "cargo rustc --release {build...}").quiet().run()?;
        sh.copy_file(project::target_dir().join("release/libmpb_c.a"), lib.join("libmpb.a"))?;
    } else {
        let machine = as_c_kernels_are_built(Machine::named(sh, machine)?);
        let target_dir = project::target_dir().join("c");
        // One object, and no unwinding.
        let profile = [
            ("CODEGEN_UNITS", "1"),
            ("LTO", "true"),
            ("PANIC", "abort"),
            ("OPT_LEVEL", machine.c_opt_level()),
        ];
        let cargo = machine.cargo_in(sh, "rustc", &target_dir)?.args(build);
        let cargo =
            cargo.envs(profile.map(|(key, value)| (format!("CARGO_PROFILE_RELEASE_{key}"), value)));
        progress::show(&format!("building libmpb.a for {}", machine.name), || cargo.run())?;
        seal(
            sh,
            &machine,
            &target_dir.join(&machine.rust_target).join("release/libmpb_c.a"),
            &lib,
        )?;
    }
    Ok(sh.copy_file("c/include/mpb.h", include)?)
}

/// The targets' own code models are those of C kernels: `kernel` on x86_64, and `medany` on RISC-V.
fn as_c_kernels_are_built(mut machine: Machine) -> Machine {
    machine.0.rust_flags.clear();
    machine
}

impl Machine {
    fn c_opt_level(&self) -> &'static str {
        if self.name == "cortex-m" { "z" } else { "2" }
    }
}

/// Makes an archive of one object, whose only global symbols are those of the header. So what it has of `core`
/// and of the compiler's routines cannot clash with a kernel's.
fn seal(sh: &Shell, machine: &Machine, built: &Path, lib: &Path) -> Result<()> {
    setup::require(sh, "ar", &["binutils"])?;
    let tools =
        PathBuf::from(cmd!(sh, "rustc --print target-libdir").read()?).with_file_name("bin");
    let (scratch, header) = (sh.create_temp_dir()?, sh.read_file("c/include/mpb.h")?);
    let object = scratch.path().join("mpb.o");
    let names = header.split('(').filter_map(|before| before.rsplit([' ', '*', '\n']).next());
    let is_function = |name: &&str| {
        name.starts_with("mpb_") && !name.starts_with("mpb_hosted_") && !name.ends_with(')')
    };
    let roots = names.filter(is_function).map(|name| format!("--undefined={name}"));
    cmd!(
        sh,
        "{tools}/rust-lld -flavor gnu --relocatable --gc-sections {roots...} {built} -o {object}"
    )
    .quiet()
    .run()?;
    let strip = ["--strip-debug", "--remove-section=.llvmbc", "--remove-section=.llvmcmd"];
    cmd!(sh, "{tools}/rust-objcopy --wildcard --keep-global-symbol=mpb_* {strip...} {object}")
        .quiet()
        .run()?;
    let archive = |name: &str| -> Result<()> {
        sh.remove_path(lib.join(name))?;
        Ok(cmd!(sh, "ar rcsD {lib}/{name} {object}").quiet().run()?)
    };
    archive("libmpb.a")?;
    if machine.name == "riscv64" {
        // No floating-point value crosses, so only these bits of `e_flags` tie it to lp64d.
        const FLOAT_ABI: (usize, u8) = (48, 0b110);
        let mut bytes = sh.read_binary_file(&object)?;
        *bytes.get_mut(FLOAT_ABI.0).context("the object is no ELF file")? &= !FLOAT_ABI.1;
        sh.write_file(&object, bytes)?;
        archive("libmpb-lp64.a")?;
    }
    Ok(())
}
