//! Jobs of several nodes, over loopback.

use std::net::UdpSocket;
use std::time::Duration;
use std::{fs, thread};

use mpb::hosted::{Hosted, Job};
use mpb::{Endpoint, Error, Geometry, Rank, Sum, Tag};
use rustix::thread::{CpuSet, sched_getaffinity};
use tempfile::NamedTempFile;

use crate::harness::*;

const SECRET: &str = "sixteen bytes or more";

fn key_file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

/// Sockets on two neighbouring ports of a loopback address that only this test uses.
fn claim_ports(test: u8, node: u8) -> [UdpSocket; 2] {
    let host = format!("127.77.{test}.{}", node + 1);
    let claim = || {
        let first = UdpSocket::bind((&*host, 0)).unwrap();
        let second = UdpSocket::bind((&*host, first.local_addr().ok()?.port().checked_add(1)?));
        Some([first, second.ok()?])
    };
    (0..100).find_map(|_| claim()).expect("two neighbouring ports are free")
}

fn nodes(test: u8) -> String {
    let [first, second] = [0, 1].map(|node| claim_ports(test, node)[0].local_addr().unwrap());
    format!("--nodes {first},{second}")
}

/// Runs two nodes side by side, each with a key file that holds one of `secrets`.
fn two_nodes(
    flags: &str,
    secrets: [&str; 2],
    program: impl Fn(&mut Endpoint<Hosted>),
) -> [Finished; 2] {
    let keys = secrets.map(key_file);
    let flags =
        |node: usize| format!("{flags} --node {node} --key-file {}", keys[node].path().display());
    [0, 1].map(|node| Running::start(job(&flags(node), &program))).map(Running::finish)
}

#[test]
fn ranks_are_numbered_across_nodes_whatever_editor_saved_the_key() {
    let windows_text = format!("\u{feff}{SECRET}\r\n");
    let [first, second] =
        two_nodes(&format!("-n 2 --prefix {}", nodes(1)), [SECRET, &windows_text], |ep| {
            let (far, large) = (Rank(ep.rank().0 ^ 2), vec![ep.rank().0; 3 << 20]);
            let mut got = vec![9u8; large.len()];
            ep.sendrecv(far, Tag(0), &large[..], far, &mut got[..]).unwrap();
            assert!(got.iter().all(|&byte| byte == far.0) && !ep.is_local(far));
            println!("sum {}", ep.allreduce_value(u32::from(ep.rank().0), Sum).unwrap());
        });
    first.exited(0).printed("[0] sum 6").printed("[1] sum 6");
    second.exited(0).printed("[2] sum 6").printed("[3] sum 6");
}

#[test]
fn a_rank_that_computes_is_not_taken_for_dead() {
    let done = two_nodes(&format!("-n 1 --patience 2 {}", nodes(2)), [SECRET; 2], |ep| {
        if ep.rank() == Rank(1) {
            thread::sleep(Duration::from_secs(6));
        }
        ep.barrier().unwrap();
    });
    done.into_iter().for_each(|node| _ = node.exited(0));
}

#[test]
fn a_killed_rank_is_gone_once_the_patience_is_over() {
    let [first, _] = two_nodes(&format!("-n 1 --patience 2 {}", nodes(3)), [SECRET; 2], |ep| {
        if ep.rank() == Rank(1) {
            ep.recv(Rank(0), &mut ()).unwrap();
            kill_this_rank();
        }
        ep.send(Rank(1), Tag(0), &()).unwrap();
        assert_eq!(ep.probe(Rank(1)), Err(Error::Gone(Rank(1))));
    });
    first.exited(0);
}

#[test]
fn a_node_with_another_key_is_absent() {
    let flags = format!("-n 1 --patience 0.5 {}", nodes(4));
    let [first, second] = two_nodes(&flags, [SECRET, "some other job's secret"], |_| {});
    first.exited(101).said("Absent(Rank(1))").said("same key");
    second.exited(101).said("Absent(Rank(0))").said("same key");
}

#[test]
fn a_node_that_is_only_silent_gets_no_other_blame() {
    let (key, [silent, _]) = (key_file(SECRET), claim_ports(6, 1));
    let [own, silent] = [&claim_ports(6, 0)[0], &silent].map(|it| it.local_addr().unwrap());
    let key = key.path().display();
    let flags = format!("-n 1 --patience 0.2 --nodes {own},{silent} --node 0 --key-file {key}");
    run(job(&flags, |_| {})).exited(101).said("Attach(Absent(Rank(1)))");
}

#[test]
fn the_key_may_come_from_a_pipe() {
    let (nodes, key) = (nodes(7), key_file(SECRET));
    let node = |node: usize, key: &str| {
        job(&format!("-n 2 {nodes} --node {node} --key-file {key}"), |ep| ep.barrier().unwrap())
    };
    let piped = after(&format!("exec 9< <(echo {SECRET})"), node(0, "/dev/fd/9"));
    let both = [piped, node(1, key.path().to_str().unwrap())].map(Running::start);
    both.into_iter().for_each(|node| _ = node.finish().exited(0));
}

#[test]
fn a_forked_child_that_drops_its_copy_leaves_the_link_alone() {
    let done = two_nodes(&format!("-n 1 {}", nodes(8)), [SECRET; 2], |ep| {
        // The child owns its copy of what `ep` points to, but safe code can only swap it out.
        let ep = crate::fork::in_child(ep, |copy| {
            let stand_in = Job::new(Geometry::new(1)).unwrap().attach(Rank(0)).unwrap();
            *copy = stand_in;
        });
        ep.within(PATIENCE).barrier().unwrap();
    });
    done.into_iter().for_each(|node| _ = node.exited(0));
}

#[test]
fn ranks_that_mpirun_has_bound_to_one_cpu_are_told_so() {
    let cpus = sched_getaffinity(None).unwrap();
    let cpu = (0..CpuSet::MAX_CPU).find(|&cpu| cpus.is_set(cpu)).unwrap();
    let complaint = |launcher: &str, ranks: u8| {
        let setup = format!("taskset -cp {cpu} $$ >/dev/null; export {launcher}=0");
        run(after(&setup, mpbrun(&format!("-n {ranks} true")))).exited(0).stderr
    };
    assert_eq!(complaint("OMPI_COMM_WORLD_RANK", 1), "");
    assert_eq!(complaint("NO_LAUNCHER", 2), "");
    if cpus.count() > 1 {
        let said = complaint("OMPI_COMM_WORLD_RANK", 2);
        assert!(said.contains("2 ranks share 1 of") && said.contains("--bind-to none"), "{said}");
    }
}

#[test]
fn a_port_that_is_taken_is_named() {
    let (key, [taken, _]) = (key_file(SECRET), claim_ports(5, 0));
    let (address, key) = (taken.local_addr().unwrap(), key.path().display());
    run(job(&format!("-n 1 --nodes {address} --node 0 --key-file {key}"), |_| {}))
        .exited(101)
        .said(&address.to_string());
}

#[test]
fn there_is_no_socket_without_nodes() {
    let command = job("-n 2", |_| {
        let is_socket = |fd: fs::DirEntry| {
            fs::read_link(fd.path()).is_ok_and(|to| to.to_string_lossy().starts_with("socket:"))
        };
        assert!(!fs::read_dir("/proc/self/fd").unwrap().flatten().any(is_socket));
    });
    run(command).exited(0);
}

#[test]
fn a_bad_flag_or_key_gets_one_line() {
    let keys = [SECRET, "short\n"].map(key_file);
    let [key, short] = keys.each_ref().map(|key| format!("--key-file {}", key.path().display()));
    for (flags, complaint) in [
        (format!("-n 2 --nodes 127.0.0.1:9000,127.0.0.1:9001 --node 0 {key}"), "overlap"),
        (format!("-n 2 --nodes 127.0.0.1:65535 --node 0 {key}"), "past the last"),
        (format!("-n 200 --nodes 127.0.0.1:9000,127.0.0.2:9000 --node 0 {key}"), "more than 255"),
        (format!("-n 1 --nodes 0.0.0.0:9000 --node 0 {key}"), "others cannot send"),
        (format!("-n 1 --nodes 127.0.0.1 --node 0 {key}"), "--nodes"),
        (format!("-n 1 --nodes 127.0.0.1:9000 --node 1 {key}"), "no node 1"),
        (format!("-n 1 --nodes 127.0.0.1:9000 {key}"), "needs --node"),
        (format!("-n 1 --nodes 127.0.0.1:9000 --node 0 {short}"), "fewer than 16 bytes"),
        (format!("-n 1 --nodes 127.0.0.1:9000 --node 0 {key} --patience 1e19"), "--patience"),
        ("-n 1 --nodes 127.0.0.1:9000 --node 0 --key-file /no/key".into(), "/no/key: No such"),
        ("-n 1 --nodes 127.0.0.1:9000 --node 0".into(), "--key-file"),
    ] {
        let done = run(script(&flags, "echo started")).exited(2).said(complaint);
        assert!(done.stdout.is_empty() && done.stderr.lines().count() == 1);
    }
}
