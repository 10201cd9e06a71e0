//! What undo adds to a call, in the real executable, and a warm snapshot beside `git status`.

#[allow(dead_code, unused_imports)]
#[path = "../tests/agent/support/mod.rs"]
mod support;

use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};
use support::{Project, Reply, Server};

const FILES: usize = 50_000;
const CALLS: usize = 21;

fn main() {
    let command = |number| ("bash", json!({ "command": format!("echo {number} > note.txt") }));
    let write = |number| {
        (
            "write",
            json!({ "path": format!("{}", fastrand::u64(..)), "content": format!("{number}") }),
        )
    };
    println!("small project, added to a write: {:.1} ms", added(&Project::new(), write).1);
    println!("small project, added to a command: {:.1} ms", added(&Project::new(), command).1);

    let project = Project::new();
    for file in 0..FILES {
        let text = format!("let value = compute({file});\n").repeat(40);
        project.write(&format!("{}/{}/file_{file}.rs", file / 2_500, file / 50), text);
    }
    project.write(".gitignore", "/target\n*.log\nnode_modules/\n");
    git(&project, "init -q");
    git(&project, "add .");
    git(&project, "-c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -qm all");

    let (cold, _) = added(&project, command);
    let (first, warm) = added(&project, command);
    let status = median((0..CALLS).map(|_| git(&project, "status --porcelain")).collect());
    println!(
        "{FILES} files, added to the first command ever: {cold:.0} ms; of a process: {first:.0} ms"
    );
    // A command has one snapshot before it and one after.
    let snapshot = warm / 2.0;
    println!(
        "warm snapshot {snapshot:.0} ms, git status {status:.0} ms, ratio {:.2}",
        snapshot / status
    );
}

/// Milliseconds over a run under `--no-session`: for the first call, and the median for the rest.
fn added(project: &Project, call: impl Fn(usize) -> (&'static str, Value)) -> (f64, f64) {
    let [with, without] = [&["--json", "go"][..], &["--json", "--no-session", "go"]].map(|flags| {
        let calls = (0..=CALLS).map(&call).map(|(name, arguments)| Reply::call(name, arguments));
        let server = Server::script(calls.chain([Reply::text("done")]));
        let ends = project.run(&server, flags).exits(0).events_of("tool_execution_end");
        assert!(ends.iter().all(|end| end["isError"] == false));
        let mut times: Vec<f64> =
            ends.iter().map(|end| end["durationMs"].as_f64().unwrap()).collect();
        (times.remove(0), median(times))
    });
    (with.0 - without.0, with.1 - without.1)
}

fn git(project: &Project, arguments: &str) -> f64 {
    let mut git = Command::new("git");
    git.env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", project.beside("home"));
    let start = Instant::now();
    let output = git.args(arguments.split(' ')).current_dir(project.path("")).output().unwrap();
    assert!(output.status.success(), "git {arguments}");
    start.elapsed().as_secs_f64() * 1e3
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
