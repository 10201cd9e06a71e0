//! A run that is killed at any point resumes whole.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Project, Reply, Server};

const STEPS: usize = 30;
const KILLS: usize = 200;

#[test]
fn two_hundred_kills_each_resume_whole_and_no_command_runs_twice() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut kills = 0;
    while kills < KILLS {
        kills += run_with_kills(&mut random);
    }
}

/// One 30-step run, killed and resumed until it ends. Returns how often it was killed.
fn run_with_kills(random: &mut fastrand::Rng) -> usize {
    let (asked, requests) = mpsc::channel();
    let server = Server::new(move |request| {
        asked.send(()).unwrap();
        // Unique to this reply, so a second line in `ran` is a command run twice.
        let command = json!({ "command": format!("echo {} >> ran", request.index) });
        match request.roles().iter().filter(|role| **role == "assistant").count() {
            STEPS => Reply::text("finished"),
            step if step % 2 == 0 => Reply::call("bash", command),
            step => Reply::call("read", json!({ "path": "note.txt" }))
                .and("write", json!({ "path": format!("step-{step}"), "content": "whole" }))
                .and("bash", command),
        }
    });
    let project = Project::new();
    let (mut kills, mut step_time) = (0, Duration::from_millis(20));
    loop {
        let args = if server.count() == 0 { ["-c", "--json", "begin"].as_slice() } else { &["-c"] };
        requests.try_iter().count();
        let mut child = project
            .command(&server)
            .args(args)
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap();
        // The kill falls at a random share of a step, whatever this machine's pace.
        let mut last = None;
        for _ in 0..random.usize(usize::from(kills == 0)..4) {
            while requests.recv_timeout(Duration::from_millis(20)).is_err()
                && child.try_wait().unwrap().is_none()
            {}
            step_time = last.replace(Instant::now()).map_or(step_time, |last| last.elapsed());
        }
        std::thread::sleep(step_time.mul_f64(random.f64()));
        child.kill().unwrap();
        let output = child.wait_with_output().unwrap();
        match output.status.code() {
            None => kills += 1,
            Some(0) => break,
            Some(_) => panic!("{}", String::from_utf8_lossy(&output.stderr)),
        }
    }

    for index in 0..server.count() {
        let request = server.request(index);
        request.assert_valid_history();
        // Nothing that an earlier request held was lost.
        assert!(
            request.messages().starts_with(&server.request(index.saturating_sub(1)).messages())
        );
    }
    let last = server.request(server.count() - 1);
    assert_eq!(last.roles().iter().filter(|role| **role == "assistant").count(), STEPS);
    let ran = project.read("ran");
    for index in ran.lines() {
        assert_eq!(ran.lines().filter(|other| *other == index).count(), 1, "{ran}");
        assert!(last.text.contains(&format!("echo {index} >>")), "command {index} ran unrecorded");
    }
    let written =
        (1..STEPS).map(|step| format!("step-{step}")).filter(|path| project.path(path).exists());
    assert!(written.into_iter().all(|path| project.read(&path) == "whole"));
    kills
}
