//! The C library's steps of `cargo xtask test`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, SectionKind};
use xshell::{Shell, cmd};
use xtask_build::c::install;
use xtask_build::c_kernel;
use xtask_build::{project, setup};

use super::hosted::UNOPTIMISED_BUILD;

const STRICT: [&str; 3] = ["-Wall", "-Werror", "-pedantic"];

/// The header in both languages, the checks as processes, and a C rank beside a Rust one.
pub fn hosted(sh: &Shell) -> Result<()> {
    setup::require(sh, "c++", &["g++"])?;
    let (prefix, mpbrun) = (project::target_dir().join("c/hosted"), project::build_mpbrun(sh)?);
    install(sh, "hosted", &prefix)?;
    let compile = |command: &[&str], name: &str| -> Result<PathBuf> {
        let (compiler, words, program) = (command[0], &command[1..], prefix.join(name));
        cmd!(
            sh,
            "{compiler} {STRICT...} -I{prefix}/include {words...} -L{prefix}/lib -lmpb -o {program}"
        )
        .quiet()
        .run()?;
        Ok(program)
    };
    let checks = compile(
        &["cc", "-std=c99", "c/tests/hosted.c", "c/tests/checks.c", "c/tests/smp.c"],
        "checks",
    )?;
    for ranks in ["2", "4"] {
        cmd!(sh, "{mpbrun} -n {ranks} --timeout 120 {checks}").quiet().ignore_stdout().run()?;
    }
    let hello = compile(&["c++", "-std=c++11", "-xc++", "c/examples/hello.c"], "hello")?;
    // As the tests are built, since an example also needs the dev-dependencies.
    cmd!(sh, "cargo build -q {UNOPTIMISED_BUILD...} --example rust_rank").run()?;
    let rust_rank = project::target_dir().join("debug/examples/rust_rank");
    let heard = cmd!(sh, "timeout 120 {rust_rank} {hello}").read()?;
    ensure!(heard.starts_with("rank 0 of 2 heard Rust from rank 1"), "the C rank says: {heard}");
    Ok(())
}

/// Each kernel's library stands alone, and links where such kernels lie.
pub fn freestanding(sh: &Shell) -> Result<()> {
    for machine in ["x86_64", "riscv64", "aarch64", "cortex-m"] {
        let prefix = project::target_dir().join("c/checked").join(machine);
        install(sh, machine, &prefix)?;
        let library = prefix.join("lib/libmpb.a");
        (check_symbols(sh, &library).and_then(|()| check_instructions(sh, machine, &library)))
            .with_context(|| format!("on {machine}"))?;
        match machine {
            "x86_64" if cfg!(target_arch = "x86_64") => check_upper_half(sh, &prefix)?,
            "riscv64" => {
                let kernel = c_kernel::build(
                    sh,
                    &prefix,
                    &["-march=rv64imac_zicsr", "-mabi=lp64", "-lmpb-lp64"],
                )?;
                let code = cmd!(sh, "riscv64-linux-gnu-objdump -d {kernel}").read()?;
                let mnemonics = code.lines().filter_map(|line| line.split('\t').nth(2));
                let floats: Vec<_> = mnemonics
                    .filter(|it| it.starts_with('f') && !it.starts_with("fence"))
                    .collect();
                ensure!(floats.is_empty(), "the RISC-V library uses {floats:?}");
                check_sizes(sh, &library)?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// What linking these functions, and the panic's callback, adds to a RISC-V kernel.
fn check_sizes(sh: &Shell, library: &Path) -> Result<()> {
    let smp = "smp_init smp_online smp_offline smp_online_cores smp_interrupt smp_poll smp_nmi smp_call \
        smp_call_anywhere smp_call_with smp_kick smp_stop_the_world smp_wait_parked smp_stop_others";
    let calls = "attach answer mark detach send recv take_calls call post calls_enable calls_poll calls_serving";
    for (name, functions, limit) in
        [("smp", smp, 12_000), ("the endpoint and its calls", calls, 50_000)]
    {
        let roots = functions.split_whitespace().map(|it| format!("--require-defined=mpb_{it}"));
        let linked = library.with_file_name("linked");
        cmd!(
            sh,
            "riscv64-linux-gnu-ld --gc-sections -e mpb_on_panic {roots...} {library} -o {linked}"
        )
        .quiet()
        .run()?;
        let bytes = sh.read_binary_file(linked)?;
        let code =
            object::File::parse(&*bytes)?.section_by_name(".text").context("no code")?.size();
        println!("In C on RISC-V, {name}: {code} bytes of code");
        ensure!(code <= limit, "that is over {limit}");
    }
    Ok(())
}

fn check_symbols(sh: &Shell, library: &Path) -> Result<()> {
    let symbols = cmd!(sh, "nm --extern-only --portability {library}").read()?;
    let symbols: Vec<_> = symbols.lines().filter_map(|line| line.split_once(' ')).collect();
    ensure!(symbols.iter().any(|(name, _)| *name == "mpb_attach"), "there is no mpb_attach");
    for (name, rest) in symbols {
        ensure!(
            name.starts_with("mpb_") && rest.starts_with('T'),
            "the library has the symbol {name} {rest}"
        );
    }
    Ok(())
}

/// QEMU forgives a missing barrier, and an exclusive access with the caches off, so this reads the code.
fn check_instructions(sh: &Shell, machine: &str, library: &Path) -> Result<()> {
    let object = cmd!(sh, "ar p {library}").quiet().output()?.stdout;
    let mut code = Vec::new();
    for section in object::File::parse(&*object)?.sections() {
        if section.kind() == SectionKind::Text {
            code.extend(section.data()?);
        }
    }
    let (name, barrier): (_, &[u8]) = match machine {
        "x86_64" => ("mfence; lfence", &[0x0f, 0xae, 0xf0, 0x0f, 0xae, 0xe8]),
        "riscv64" => ("fence iorw, iorw", &[0x0f, 0x00, 0xf0, 0x0f]),
        "aarch64" => ("dsb st", &[0x9f, 0x3e, 0x03, 0xd5]),
        _ => ("dsb sy", &[0xbf, 0xf3, 0x4f, 0x8f]),
    };
    ensure!(code.windows(barrier.len()).any(|it| it == barrier), "no `{name}` precedes `ring`");
    if machine == "aarch64" {
        let is_read_modify_write = |word: &u32| {
            let is_ordered_or_exclusive = word & 0x3f00_0000 == 0x0800_0000;
            let is_ldar_or_stlr = word & 0x00a0_0000 == 0x0080_0000;
            let is_lse_atomic = word & 0x3f20_0c00 == 0x3820_0000;
            is_ordered_or_exclusive && !is_ldar_or_stlr || is_lse_atomic
        };
        let words = code.as_chunks().0.iter().copied().map(u32::from_le_bytes);
        let count = words.filter(is_read_modify_write).count();
        ensure!(count == 0, "the library has {count} exclusive or atomic accesses");
    }
    Ok(())
}

fn check_upper_half(sh: &Shell, prefix: &Path) -> Result<()> {
    let kernel = prefix.join("kernel");
    let flags = "-mcmodel=kernel -mno-red-zone -mgeneral-regs-only -ffreestanding -nostdlib -static -fno-pie -no-pie \
        -fno-stack-protector -Wl,-Ttext-segment=0xffffffff80000000,-e,check_all,--defsym=fail=check_all,--defsym=report=check_all";
    let flags = flags.split_whitespace();
    cmd!(sh, "cc {flags...} -I{prefix}/include c/tests/checks.c c/kernel/string.c {prefix}/lib/libmpb.a -o {kernel}").quiet().run()?;
    let code = cmd!(sh, "objdump -d {kernel}").read()?;
    ensure!(code.contains("ffffffff8"), "the kernel is not in the upper half");
    let is_below_the_stack = |line: &str| {
        line.split([' ', ',']).any(|it| it.starts_with("-0x") && it.ends_with("(%rsp)"))
    };
    // A locked `or` of 0 is a fence, and changes nothing.
    let is_wrong = |line: &&str| {
        ["%xmm", "%mm", "%st"].iter().any(|it| line.contains(it))
            || is_below_the_stack(line) && !line.contains("lock or")
    };
    let wrong: Vec<_> = code.lines().filter(is_wrong).take(3).collect();
    ensure!(wrong.is_empty(), "the x86_64 library uses a vector or the red zone: {wrong:?}");
    Ok(())
}
