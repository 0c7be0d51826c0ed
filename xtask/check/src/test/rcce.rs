//! The C programs of `rcce/tests`, built against an installation and run under both launchers.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};
use xtask_build::project;
use xtask_build::rcce::Installation;
use xtask_build::tally::Tally;

const PROGRAMS: &[(&str, &str)] = &[
    ("plain", ""),
    ("gory", " -DGORY -DSINGLEBITFLAGS"),
    ("ircce", ""),
    ("wide", ""),
    ("own_names", ""),
];
const LANGUAGES: &[(&str, &str)] = &[("C89", "cc -O1 -std=c89 -pedantic"), ("C++", "c++ -x c++")];

/// Each mistake of `mistakes.c`, whether the job survives it, and what it must print.
const MISTAKES: &[(&str, bool, &[&str])] = &[
    (
        "sizes",
        true,
        &[
            "rcce: RCCE_recv on rank 1: rank 0 sent 64 bytes, but 32 were expected",
            "rank 0 sent 8 bytes, but 9 were expected",
            "rcce: RCCE_bcast on rank 0: ranks 0 and 1 disagree",
        ],
    ),
    ("deadlock", false, &["rank 0 waits in RCCE_send for rank 1"]),
    ("dead-peer", false, &["rcce: RCCE_recv on rank 0: rank 1 is gone"]),
    ("polls-the-dead", false, &["rcce: iRCCE_irecv_test on rank 0: rank 1 is gone"]),
    (
        "frees",
        true,
        &[
            "rcce: RCCE_free on rank 0: 0x",
            "rcce: RCCE_shfree on rank 1: 0x",
            "was never given out",
        ],
    ),
    (
        "dividers",
        true,
        &["Clock divider for tile 0 is 3\n", "tile 17 is 5\nClock divider for tile 18 is 3\n"],
    ),
    ("debug", true, &["RCCE error: no such rank", "core 8 at 0.8 GHz", "core 47 at"]),
];

pub fn check(sh: &Shell) -> Result<()> {
    let (rcce, mpbrun) = (Installation::for_trial(sh)?, project::build_mpbrun(sh)?);
    let mut tally = Tally::terse();
    for (name, flags) in PROGRAMS {
        for (language, compiler) in LANGUAGES {
            let program =
                rcce.compile(&format!("{compiler}{flags}"), &format!("rcce/tests/{name}.c"), name)?;
            let launchers = [2, 5, 48].map(|ranks| rcce.rccerun(ranks));
            let others = match *language {
                "C89" => [
                    cmd!(sh, "{mpbrun} -n 3 --timeout 300"),
                    rcce.rccerun(48).args(["--geometry", "scc"]),
                ],
                _ => [2, 5].map(|ranks| rcce.rccerun(ranks).arg("--simulate")),
            };
            for launcher in launchers.into_iter().chain(others) {
                let run = launcher.arg(&program).arg("-an argument");
                tally.record(&format!("{language}: {run}"), expect(run, true, &[]));
            }
        }
    }
    let program = rcce.compile("cc", "rcce/tests/mistakes.c", "mistakes")?;
    let hosts = program.with_file_name("rc.hosts");
    sh.write_file(&hosts, "47 \r\n\r\n08\r\n00\r\n")?;
    for (mistake, survives, lines) in MISTAKES {
        // Millions of polls would take the simulator a minute.
        for mode in ["-emulator", "--simulate"].iter().take(if *mistake == "polls-the-dead" {
            1
        } else {
            2
        }) {
            let run = rcce.rccerun(2).args([mode, "-clock", "0.8", "-f"]).arg(&hosts);
            tally.record(
                &format!("{mistake} {mode}"),
                expect(run.arg(&program).arg(mistake), *survives, lines),
            );
        }
    }
    tally.record("each header alone", headers(sh));
    let program = rcce.compile("cc", "rcce/tests/in_turn.c", "in_turn")?;
    tally.record("output in order", output(&rcce, &program));
    tally.record("a seed replays a run", replay(&rcce, &program));
    tally.record("a timeline and statistics", recording(sh, &rcce, &program));
    tally.record("text comes before the call that follows it", text(&rcce));
    let program = &rcce.compile("cc -O1", "rcce/tests/polls.c", "polls")?;
    let (cpu, launcher) = (first_cpu(sh)?, rcce.prefix.join("bin/rccerun"));
    let modes = [
        ("crowded", cmd!(sh, "taskset --cpu-list {cpu} {launcher} -nue 2 --timeout 300")),
        ("roomy", rcce.rccerun(1)),
        ("simulated", rcce.rccerun(2).arg("--simulate")),
    ];
    for (mode, launcher) in modes {
        tally.record(&format!("polls, {mode}"), expect(launcher.arg(program).arg(mode), true, &[]));
    }
    tally.into_result("RCCE programs")
}

/// One of the CPUs that this process may run on.
fn first_cpu(sh: &Shell) -> Result<String> {
    let status = sh.read_file("/proc/self/status")?;
    let (_, list) = status.split_once("Cpus_allowed_list:").context("no list of CPUs")?;
    Ok(list.trim_start().chars().take_while(char::is_ascii_digit).collect())
}

fn text(rcce: &Installation) -> Result<()> {
    let program = rcce.compile("cc", "rcce/tests/text.c", "text")?;
    let calls = "barrier bcast send recv isend irecv flag lock inc write put get memcpy shflush";
    let lines = ["-- init"].into_iter().chain(calls.split(' ')).map(|it| format!("{it} is known"));
    let printed = rcce.rccerun(2).arg(program).read()?;
    ensure!(printed.lines().eq(lines), "it printed:\n{printed}");
    Ok(())
}

fn headers(sh: &Shell) -> Result<()> {
    for header in sh.read_dir("rcce/include")? {
        for (_, compiler) in LANGUAGES {
            let (compiler, flags) = compiler.split_once(' ').unwrap_or_default();
            let flags = flags.split(' ');
            cmd!(sh, "{compiler} {flags...} -Wall -Wextra -Werror -fsyntax-only {header}")
                .quiet()
                .run()?;
        }
    }
    Ok(())
}

fn output(rcce: &Installation, in_turn: &Path) -> Result<()> {
    let lines = (0..100).map(|line| 4 * line).map(|n| format!("{n} {} {} {}", n + 1, n + 2, n + 3));
    let (expected, printed) =
        (lines.collect::<Vec<_>>().join("\n"), rcce.rccerun(4).arg(in_turn).read()?);
    ensure!(printed == expected, "it printed:\n{printed}");
    let printed = rcce.rccerun(4).args(["--timeout", "100", "--prefix"]).arg(in_turn).read()?;
    ensure!(
        printed.contains("[3] 399") && printed.contains("[1] 1 5 9 "),
        "it printed:\n{printed}"
    );
    Ok(())
}

fn replay(rcce: &Installation, in_turn: &Path) -> Result<()> {
    let run = |seed| {
        rcce.rccerun(12).args(["--simulate", "--seed", seed]).arg(in_turn).arg("time").read()
    };
    let (first, again, other) = (run("1")?, run("1")?, run("2")?);
    ensure!(first == again && first != other, "they printed:\n{first}\n{again}\n{other}");
    // 1,200 barriers take tens of microseconds each.
    let seconds: f64 = first.rsplit(' ').next().unwrap_or_default().parse()?;
    ensure!((0.012..0.12).contains(&seconds), "it ended at {seconds}");
    Ok(())
}

fn recording(sh: &Shell, rcce: &Installation, in_turn: &Path) -> Result<()> {
    let file = in_turn.with_extension("json");
    for mode in ["-emulator", "--simulate"] {
        sh.remove_path(&file)?;
        let run = rcce.rccerun(2).args([mode, "--stats", "--trace"]).arg(&file).arg(in_turn);
        expect(run, true, &["0 -> 1           4800 bytes in 200 messages"])?;
        let timeline = sh.read_file(&file)?;
        let count = |text: &str| timeline.matches(text).count();
        ensure!(
            (count(r#""name":"RCCE_barrier""#), count(r#""ph":"f""#)) == (400, 400),
            "{mode}: see {file:?}"
        );
    }
    Ok(())
}

/// With no `lines` to look for, it must print nothing.
fn expect(run: Cmd<'_>, succeeds: bool, lines: &[&str]) -> Result<()> {
    let output = run.ignore_status().output()?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.code() == Some((!succeeds).into()), "{}\n{text}", output.status);
    ensure!(
        lines.iter().all(|line| text.contains(line)) && lines.is_empty() == text.is_empty(),
        "it printed:\n{text}"
    );
    Ok(())
}
