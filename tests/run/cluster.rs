//! Many processes, all on loopback.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::*;

/// Each column's sum, and the array doubled, over four devices.
fn with_sharded() -> Scratch {
    let entry =
        "x = f32[4,2] parameter(0), sharding={devices=[4,1]0,1,2,3}\nzero = f32[] constant(0)
        s = f32[2] reduce(x, zero), dimensions={0}, to_apply=sum\nd = f32[4,2] add(x, x)
        ROOT r = (f32[2], f32[4,2]) tuple(s, d), sharding={{replicated}, {devices=[4,1]0,1,2,3}}";
    let folder = scratch();
    folder.write(
        "m.hlo",
        module(&format!(", num_partitions=4\n{SUM}"), entry),
    );
    folder
}

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string()
}

fn start(folder: &Scratch, line: &str, variables: &[(&str, String)]) -> Child {
    let mut command = folder.command(common::BINARY, &words(&format!("run {line}")));
    command
        .envs(variables.iter().cloned())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// A node for each line of flags.
fn start_all(folder: &Scratch, nodes: usize, lines: &[&str]) -> Vec<Child> {
    let address = free_address();
    let node = |(id, line)| {
        start(
            folder,
            &format!("{line} --num-nodes {nodes} --node-id {id} --coordinator {address}"),
            &[],
        )
    };
    lines.iter().enumerate().map(node).collect()
}

fn outputs(nodes: Vec<Child>) -> Vec<Output> {
    nodes
        .into_iter()
        .map(|node| Output::from(node.wait_with_output().unwrap()))
        .collect()
}

const ARRAYS: &str = "-i 1,2,3,4,5,6,7,8 --expect 16,20 --expect 2,4,6,8,10,12,14,16";

#[test]
fn four_processes_give_whole_results() {
    let folder = with_sharded();
    let line = format!("m.hlo {ARRAYS} --repeat 3 --json --timeout 120");
    let mut all = outputs(start_all(&folder, 4, &[line.as_str(); 4])).into_iter();
    let report = all.next().unwrap().succeeds().json();
    let medians = report["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|node| node["execute_ms"]["median"].as_f64().unwrap());
    assert_eq!(medians.clone().count(), 4);
    assert!(
        medians.fold(0.0, f64::max) <= report["timing"]["execute_ms"]["median"].as_f64().unwrap()
    );
    assert_eq!(report["comparisons"].as_array().unwrap().len(), 2);
    all.for_each(|other| assert_eq!(other.succeeds().stdout, ""));
}

#[test]
fn a_launchers_variables_are_enough() {
    let folder = with_sharded();
    let address = free_address();
    let node = |rank: usize| {
        let variables = [
            ("OMPI_COMM_WORLD_SIZE", "2".to_owned()),
            ("OMPI_COMM_WORLD_RANK", rank.to_string()),
        ];
        start(
            &folder,
            &format!("m.hlo {ARRAYS} --coordinator {address} --timeout 120"),
            &variables,
        )
    };
    outputs(vec![node(0), node(1)])
        .into_iter()
        .for_each(|output| drop(output.succeeds()));

    let of_slurm = |task: usize| {
        let job = ("SLURM_JOB_ID", std::process::id().to_string());
        let step = [
            job,
            ("SLURM_STEP_NODELIST", "127.0.0.[1-2]".into()),
            ("SLURM_NTASKS", "2".into()),
            ("SLURM_PROCID", task.to_string()),
        ];
        start(&folder, &format!("m.hlo {ARRAYS} --timeout 120"), &step)
    };
    outputs(vec![of_slurm(0), of_slurm(1)])
        .remove(0)
        .succeeds()
        .says("SLURM started 2 nodes")
        .prints("agrees");
}

fn slurm_task(job: u32, step: u32, tasks: usize, task: usize) -> Vec<(&'static str, String)> {
    vec![
        ("SLURM_JOB_ID", job.to_string()),
        ("SLURM_STEP_ID", step.to_string()),
        ("SLURM_STEP_NODELIST", "127.0.0.1".to_owned()),
        ("SLURM_NTASKS", tasks.to_string()),
        ("SLURM_PROCID", task.to_string()),
    ]
}

fn finished(node: Child) -> Output {
    node.wait_with_output().unwrap().into()
}

#[test]
fn nodes_of_other_jobs_are_turned_away_and_the_job_goes_on() {
    let folder = with_sharded();
    let address = free_address();
    let line = format!("m.hlo {ARRAYS} --coordinator {address} --timeout 120");
    let first = start(&folder, &line, &slurm_task(7, 1, 2, 0));
    let other_key = ("XLATOOL_JOB_KEY", "other".to_owned());
    for stranger in [
        slurm_task(8, 0, 2, 1),
        slurm_task(7, 2, 2, 1),
        [slurm_task(7, 1, 2, 1), vec![other_key]].concat(),
    ] {
        finished(start(&folder, &line, &stranger))
            .exits(3)
            .says("belongs to another job");
    }
    // It is not stopped by a connection that says nothing, either.
    let mut silent = TcpStream::connect(&address).unwrap();
    silent.read_exact(&mut [0]).unwrap();
    drop(silent);
    finished(start(&folder, &line, &slurm_task(8, 0, 2, 0)))
        .exits(3)
        .says("the port is taken");
    finished(start(&folder, &line, &slurm_task(7, 1, 2, 1))).succeeds();
    finished(first).succeeds().says("turned away a node 1");
}

#[test]
fn nodes_with_no_job_key_must_have_the_same_inputs() {
    let folder = with_sharded();
    let lines = ["m.hlo -i 1 --timeout 120", "m.hlo -i 100 --timeout 120"];
    for output in outputs(start_all(&folder, 2, &lines)) {
        assert_ne!(output.says("node 1 has other inputs").code, Some(0));
    }
}

#[test]
fn a_launchers_task_never_runs_alone_in_silence() {
    let folder = with_sharded();
    folder.write("double.hlo", module("", DOUBLE));
    let task = |line: &str, tasks: usize| {
        let mut command = folder.command(common::BINARY, &words(line));
        common::finish(command.envs(slurm_task(7, 0, tasks, 1)), b"")
    };
    task("run m.hlo", 3).exits(2).says("--num-nodes 1");
    task("run m.hlo --device pjrt:cpu", 2)
        .exits(2)
        .says("cannot span processes");
    task("run m.hlo --num-nodes 1", 3).succeeds();
    task("run double.hlo", 2).succeeds().says("alone");
    task("bisect m.hlo --over passes --crash", 2).says("alone");
}

#[test]
fn an_old_release_needs_a_node_for_each_device() {
    let folder = with_sharded();
    let line = format!("m.hlo --device jax:cpu@0.4.30 {ARRAYS} --timeout 120");
    for output in outputs(start_all(&folder, 4, &[line.as_str(); 4])) {
        output.succeeds();
    }
    for output in outputs(start_all(&folder, 2, &[line.as_str(); 2])) {
        assert_ne!(output.says("start a node for each").code, Some(0));
    }
}

#[test]
fn a_node_that_never_comes_is_named() {
    let folder = with_sharded();
    for output in outputs(start_all(&folder, 4, &["m.hlo --timeout 12"; 3])) {
        output.exits(3).says("node 3 did not come");
    }
}

#[test]
fn a_node_with_another_module_is_named() {
    let folder = with_sharded();
    folder.write(
        "other.hlo",
        folder.read("m.hlo").replace("add(x, x)", "multiply(x, x)"),
    );
    for output in outputs(start_all(
        &folder,
        2,
        &["m.hlo --timeout 120", "other.hlo --timeout 120"],
    )) {
        assert_ne!(output.says("node 1 holds another module").code, Some(0));
    }
}

#[test]
fn a_killed_node_ends_the_other_and_leaves_nothing_behind() {
    let folder = with_sharded();
    // XLA writes its dump once both have met, while it compiles.
    let line = "m.hlo --repeat 100000000 --timeout 60 --xla-flag xla_dump_to=dump";
    for killed in [1, 0] {
        let _ = std::fs::remove_dir_all(folder.path("dump"));
        let mut nodes = start_all(&folder, 2, &[line; 2]);
        while !folder.path("dump").exists() && nodes[0].try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(50));
        }
        nodes[killed].kill().unwrap();
        // The pipes close only when the workers have gone too.
        outputs(nodes)
            .remove(1 - killed)
            .exits(4)
            .says(&format!("node {killed} died"));
    }
}

#[test]
fn wrong_flags_are_refused_at_once() {
    let folder = with_sharded();
    let xlatool = |flags: &str| {
        folder
            .xlatool(&words(&format!("run m.hlo {flags}")))
            .exits(2)
    };
    xlatool("--num-nodes 2 --node-id 0").says("--coordinator");
    xlatool("--num-nodes 2 --node-id 2 --coordinator 127.0.0.1:1").says("0 to 1");
    xlatool("--num-nodes 3 --node-id 0 --coordinator 127.0.0.1:1").says("evenly");
    xlatool("--simulate").says("NVIDIA");
    xlatool("--simulate --device cuda:0 --expect 1").says("--expect");
}
