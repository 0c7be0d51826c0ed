//! The C programs of `rcce/tests`, built against an installation and run under both launchers.

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use super::Installation;
use crate::project;
use crate::tally::Tally;

const PROGRAMS: &[(&str, &str)] =
    &[("plain", ""), ("gory", " -DGORY -DSINGLEBITFLAGS"), ("ircce", "")];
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
            for launcher in launchers.into_iter().chain([cmd!(sh, "{mpbrun} -n 3 --timeout 300")]) {
                let run = launcher.arg(&program).arg("-an argument");
                tally.record(&format!("{language}: {run}"), expect(run, true, &[]));
            }
        }
    }
    let program = rcce.compile("cc", "rcce/tests/mistakes.c", "mistakes")?;
    let hosts = program.with_file_name("rc.hosts");
    sh.write_file(&hosts, "47 \r\n\r\n08\r\n00\r\n")?;
    for (mistake, survives, lines) in MISTAKES {
        let run = rcce.rccerun(2).args(["-emulator", "-clock", "0.8", "-f"]).arg(&hosts);
        tally.record(mistake, expect(run.arg(&program).arg(mistake), *survives, lines));
    }
    tally.into_result("RCCE programs")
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
