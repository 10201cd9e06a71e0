//! `agent eval` together with `agent trace` and `--log-file`.

use super::*;
use crate::support::assert_has;

#[test]
fn a_listed_failure_has_a_real_trace_and_its_lines_in_the_log() {
    let project = Project::new();
    project.task("no", "no", SAYS_YES).task("漢字", "yes", SAYS_YES);
    let printed = project.eval(&parrot(), &["--log-file", "log"]).exits(0).stdout;
    assert_has(&printed, "no    0/1\n漢字  1/1");
    let id = printed.split_once("agent trace ").unwrap().1.lines().next().unwrap();
    let trace = Output::of(project.bare().args(["trace", id])).exits(0);
    assert_has(trace.stdout, "1 request");
    assert_eq!(trace.stderr, "");

    let lines: Vec<Value> = project.read("log").lines().map(|it| it.parse().unwrap()).collect();
    let own: Vec<_> = lines.iter().filter(|line| line["session"] == id).collect();
    let events: Vec<_> = own.iter().map(|line| &line["event"]).collect();
    assert_eq!(events, ["prompt_start", "request_start", "request_end", "prompt_end", "eval_run"]);
    assert!(own[4]["task"] == "no" && own[4]["status"] == "failed");
}

#[test]
fn a_secret_that_a_check_prints_is_not_in_the_results() {
    let project = Project::new();
    project.task("leaky", "no", "echo said $DEPLOY_TOKEN; false");
    let server = parrot();
    let mut command = project.eval_command(&server, &["--out", "out"]);
    let printed = Output::of(command.env("DEPLOY_TOKEN", "planted-token")).exits(0).stdout;
    for text in [printed, project.read("out/results.jsonl")] {
        assert_has(text, "said [redacted]");
    }
}
