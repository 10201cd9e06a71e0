//! What is run, what is counted and how it is shown.

use std::sync::{Arc, Barrier};

use serde_json::json;

use super::*;
use crate::support::{Response, Terminal, assert_has, bash};

fn percent(value: &Value) -> f64 {
    (value.as_f64().unwrap() * 1e3).round() / 10.0
}

#[test]
fn models_are_compared_by_rate_steps_errors_tokens_and_cost() {
    let project = Project::new();
    project.task("a", "write", "test -f made").task("b", "answer", SAYS_YES);
    project.config("[models.\"openai-compatible/good\"]\nprice = { input = 0, output = 1000 }\n");
    let server =
        Server::new(|request| match (request.body["model"] == "good", is_first(request)) {
            (true, true) => Reply::call("write", json!({ "path": "made", "content": "" }))
                .and("read", json!({ "path": "missing" })),
            (true, false) => Reply::text("yes"),
            (false, _) => Reply::text(if prompt(request) == "answer" { "yes" } else { "no" }),
        });
    let args = ["--model", "openai-compatible/good,openai-compatible/poor", "--repeat", "3"];
    let report = project.report(&server, &args);
    let (good, poor) = (&report["models"][0], &report["models"][1]);
    assert_eq!((&good["passed"], &good["passRate"]), (&json!(6), &json!(1.0)));
    assert_eq!((&poor["failed"], &poor["passRate"]), (&json!(3), &json!(0.5)));
    // The published Wilson intervals for 1 of 2, which is the tasks, and for 3 of 3.
    let bounds = |score: &Value| ["low", "high"].map(|end| percent(&score["interval"][end]));
    assert_eq!(bounds(poor), [9.5, 90.5]);
    assert_eq!(bounds(&poor["tasks"][1]), [43.9, 100.0]);
    let means = ["steps", "toolErrors", "tokens"].map(|name| good["mean"][name].as_f64().unwrap());
    assert_eq!(means, [2.0, 1.0, 240.0]);
    assert_eq!(percent(&good["mean"]["cost"]), 4.0);
    assert!(poor["mean"]["cost"].is_null() && report["complete"] == true);

    let table = project.eval(&server, &args).exits(0).stdout;
    let table = table.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&table, "a 3/3 0/3 b 3/3 3/3");
    assert_has(&table, "good 6/6 100% 34-100% 2.0 1.0 240 $0.0400");
    assert_has(&table, "poor 3/6 50% 9-91% 1.0 0.0 120 unknown");
    assert!(project.leaves_nothing_in_temp());
}

#[test]
fn every_model_counts_on_either_side_of_eval_and_elsewhere_the_last_wins() {
    let (project, server) = (Project::new(), parrot());
    project.task("a", "yes", SAYS_YES);
    let mut command = project.bare();
    command.args(["--json", "--model", "openai-compatible/x", "eval", "tasks/a"]);
    command.args(["--model=openai-compatible/y", "--model", "openai-compatible/x"]);
    command.args(["--base-url", &server.url(), "--system-prompt", "Be brief.", "--tools", "ls"]);
    let report = Output::of(&mut command).exits(0).json();
    let models: Vec<_> =
        report["models"].as_array().unwrap().iter().map(|it| &it["model"]).collect();
    assert_eq!(models, ["openai-compatible/x", "openai-compatible/y"]);
    let request = server.request(1);
    assert_eq!((request.system(), request.tool_names()), ("Be brief.", vec!["ls"]));

    project.run(&server, &["--model", "openai-compatible/last", "hi"]).exits(0);
    assert_eq!(server.request(2).body["model"], "last");
    let mixed = project.eval(&server, &["--model", "openai-compatible/x,anthropic/y"]).exits(2);
    assert_has(mixed.stderr, "one provider's address");
}

#[test]
fn runs_go_side_by_side() {
    let (project, together) = (Project::new(), Arc::new(Barrier::new(3)));
    project.task("a", "yes", SAYS_YES).add_to_task("a", "timeout = 60");
    let server = Server::new(move |_| {
        together.wait();
        Reply::text("yes")
    });
    assert_eq!(
        statuses(&project.report(&server, &["--repeat", "3", "--jobs", "3"])),
        ["passed"; 3]
    );
}

#[test]
fn a_failure_gives_its_reason_and_a_session_that_can_be_resumed() {
    let (project, server) = (Project::new(), parrot());
    project.task("a", "the riddle", "seq 100000; echo wrong colour; false; true");
    let run = project.report(&server, &[])["runs"][0].take();
    let reason = run["reason"].as_str().unwrap();
    assert!(reason.ends_with("100000\nwrong colour\n[exit status 1]") && reason.len() < 2_000);
    let (id, path) = (run["session"].as_str().unwrap(), run["sessionPath"].as_str().unwrap());
    assert_eq!(project.logs(), [std::path::PathBuf::from(path)]);
    let shown = project.eval(&server, &[]).exits(0).stdout;
    for part in ["wrong colour", &format!("agent trace {id}"), path] {
        assert_has(&shown, part);
    }

    project.run(&server, &["-c", "mine"]).exits(0);
    assert_eq!(server.request(1).roles(), ["user"]);
    let read = ("read", json!({ "path": "tasks/a/task.toml" }));
    let resumed = project.call(&["-r", id], &[read]);
    assert_has(&resumed[0].0, "the riddle");
}

#[test]
fn a_run_and_its_check_have_limits_and_nobody_approves() {
    let project = Project::new();
    project.task("asks", "asks", SAYS_YES).task("loops", "loops", SAYS_YES);
    project.task("sleeps", "sleeps", SAYS_YES).add_to_task("sleeps", "timeout = 1");
    project.task("stuck", "yes", "sleep 600").add_to_task("stuck", "check_timeout = 0.2");
    let server = Server::new(|request| match prompt(request) {
        "asks" if is_first(request) => {
            Reply::call("bash", json!({ "command": "true", "network": true }))
        }
        "asks" => Reply::text(if request.last().contains("Nobody is here") { "yes" } else { "no" }),
        "loops" => Reply::call("ls", json!({ "depth": request.index })),
        "sleeps" => Reply::call("bash", bash("sleep 600").1),
        other => Reply::text(other),
    });
    let report = project.report(&server, &["--max-steps", "3"]);
    assert_eq!(statuses(&report), ["passed", "failed", "failed", "failed"]);
    assert_eq!(report["runs"][0]["toolErrors"], 1);
    for (index, why) in
        [(1, "step limit of 3"), (2, "time limit of 1 s"), (3, "timed out after 0.2")]
    {
        assert_has(report["runs"][index]["reason"].as_str().unwrap(), why);
    }
}

#[test]
fn time_lost_to_retries_is_not_the_models_failure() {
    let project = Project::new();
    project.task("a", "yes", SAYS_YES).add_to_task("a", "timeout = 4");
    let server = Server::new(|_| Response::raw(503, "overloaded").header("retry-after", "50"));
    assert_eq!(statuses(&project.eval(&server, &["--json"]).exits(1).json()), ["error"]);
}

#[test]
fn a_terminal_gets_a_bar_and_no_escape_sequence_from_a_task() {
    let (project, gate) = (Project::new(), Arc::new(Barrier::new(2)));
    project.task("a\x1b]0;name\x07", "\\u001b", r#"cat "$ANSWER_FILE"; false"#);
    project.task("b", "wait", "true");
    let held = gate.clone();
    let server = Server::new(move |request| {
        if prompt(request) == "wait" {
            held.wait();
        }
        Reply::text("said \x1b]0;title\x07 \u{9b}2J")
    });
    let mut terminal = Terminal::open(&project, &server, 100, &["eval", "tasks"]);
    terminal.wait_for("░ 1/2");
    gate.wait();
    terminal.wait_for("Results:").exits(0);
    assert!(!terminal.text().contains('░') && terminal.text().contains("said"));
    let raw = terminal.raw_output();
    assert!(!raw.contains("\x1b]") && !raw.contains('\u{9b}'), "{raw:?}");

    let piped = project.eval(&parrot(), &[]).exits(0);
    assert_has(&piped.stderr, "[2/2] ");
    assert!(!(piped.stdout + &piped.stderr).contains(['\x1b', '\r']));
}
