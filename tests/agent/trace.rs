//! `agent trace`, and the file that it reads.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::support::{Output, Project, Reply, Response, Server, Terminal, assert_has, one_by_one};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/traced-1.trace");
const UNTRACED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/session-1.jsonl");
const PRICED: &str = "[models.'openai-compatible/test']\nprice = { input = 100.0, output = 500.0 }";

fn trace(project: &Project, args: &[&str]) -> Output {
    Output::of(project.bare().arg("trace").args(args))
}

fn spans(project: &Project) -> Vec<Value> {
    trace(project, &["--json"]).exits(0).events()
}

/// Each span's kind and status, indented by its depth.
fn outline(spans: &[Value]) -> Vec<String> {
    let parent = |span: &&Value| spans.iter().find(|other| other["id"] == span["parent"]);
    let line = |span| {
        let indent = " ".repeat(std::iter::successors(Some(span), parent).count() - 1);
        format!("{indent}{} {}", span["kind"], span["status"]).replace('"', "")
    };
    spans.iter().map(line).collect()
}

fn file(project: &Project) -> PathBuf {
    project.logs()[0].with_extension("trace")
}

#[track_caller]
fn assert_requests_add_up(spans: &[Value], run: &Output) {
    let total = &run.events_of("agent_end")[0]["usage"];
    for field in ["/input", "/output", "/cacheRead", "/cost/total"] {
        let of = |usage: &Value| usage.pointer(field).and_then(Value::as_f64).unwrap_or(0.0);
        let requests = spans.iter().filter(|span| span["kind"] == "request");
        assert!((requests.map(|span| of(&span["usage"])).sum::<f64>() - of(total)).abs() < 1e-9);
    }
    assert_eq!(spans[0]["usage"], *total);
}

#[test]
fn retries_tools_and_approvals_are_drawn_with_totals_that_agree_with_the_run() {
    let project = Project::new();
    project.config(PRICED);
    let calls = Reply::call("read", json!({ "path": "note.txt" }))
        .and("write", json!({ "path": "\u{1b}[2Jmade\u{9b}", "content": "" }));
    let busy = Response::raw(503, "too \u{1b}]0;busy\u{7}");
    let server = Server::script([busy, calls.sent(), Reply::text("done").sent()]);
    let run = project.run(&server, &["--json", "--mode", "ask", "look \u{1b}[31m"]).exits(0);

    let spans = spans(&project);
    let expected = "prompt ok| request error| retry ok| request ok| tool ok| approval denied| tool error| request ok";
    assert_eq!(outline(&spans).join("|"), expected);
    assert_requests_add_up(&spans, &run);
    assert_eq!((&spans[1]["httpStatus"], &spans[3]["attempt"]), (&json!(503), &json!(2)));
    let waited = run.events_of("auto_retry_start")[0]["delayMs"].as_u64();
    assert!(spans[2]["durationMs"].as_u64() >= waited && spans[3]["firstTokenMs"].is_u64());

    let drawn = trace(&project, &[]).exits(0).stdout;
    let cost = run.events_of("agent_end")[0]["usage"]["cost"]["total"].as_f64().unwrap();
    let totals =
        format!("3 requests (1 failed), 2 tool calls, 200 in (80 cached), 40 out, ${cost:.4}");
    for part in ["HTTP 503: too", "retry 1 wait", "read note.txt", "✗ write", &totals] {
        assert_has(&drawn, part);
    }
    let as_json = trace(&project, &["--json"]).stdout;
    assert!(!(drawn + &as_json).contains(|it: char| it.is_control() && it != '\n'));
    assert_eq!(file(&project).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn subagents_side_by_side_nest_under_their_own_calls_within_a_plan_step() {
    let scout = |task| json!({ "task": task, "agent": "scout" });
    let both_asked = std::sync::Barrier::new(2);
    let server = Server::new(move |request| match (request.index, request.last()) {
        (0, _) => Reply::call("submit_plan", json!({ "steps": ["Look around"] })),
        (1, _) => Reply::call("subagent", scout("left")).and("subagent", scout("right")),
        (2 | 3, task) => {
            both_asked.wait();
            Reply::call("ls", json!({ "path": if task.contains("left") { "." } else { "none" } }))
        }
        _ => Reply::text("done"),
    });
    let project = Project::new();
    project.run(&server, &["/plan look"]).exits(0);
    let run = project.run(&server, &["-c", "--approve", "--json"]).exits(0);
    let all = spans(&project);
    assert_eq!((&all[0]["name"], &all[0]["detail"]), (&json!("/plan"), &json!("look")));
    let second = &all[all.iter().position(|span| span["name"] == "resume").unwrap()..];
    let subagent = |ls| format!("  tool ok|   task ok|    request ok|    tool {ls}|    request ok");
    let (left, right) = (subagent("ok"), subagent("error"));
    let expected = format!("prompt ok| task ok|  request ok|{left}|{right}|  request ok");
    assert_eq!(outline(second).join("|"), expected);
    assert_requests_add_up(second, &run);
    assert_has(trace(&project, &[]).stdout, "cost unknown");
}

#[test]
fn workers_and_compaction_count_and_commands_that_do_no_work_leave_no_block() {
    let (project, server) = (Project::new(), Server::new(|_| Reply::text("words ".repeat(200))));
    let run = project.run(&server, &["--json", "/team write bees"]).exits(0);
    let team = spans(&project);
    let tasks = team.iter().filter(|span| span["kind"] == "task").map(|span| &span["name"]);
    assert_eq!(tasks.collect::<Vec<_>>(), ["researcher", "writer", "editor"]);
    assert_requests_add_up(&team, &run);

    project.run(&server, &["-c", "/status"]).exits(0);
    assert_eq!(spans(&project), team);
    let run = project.run(&server, &["-c", "--json", "/compact"]).exits(0);
    let compaction = &spans(&project)[team.len()..];
    assert_eq!(outline(compaction), ["prompt ok", " compaction ok", "  request ok"]);
    assert_requests_add_up(compaction, &run);
}

#[test]
fn a_running_killed_or_interrupted_session_shows_how_far_it_came() {
    let held = || Reply::text("half an answer").sent().until("answer").held();
    let script = [Reply::call("ls", json!({})).sent(), held(), held()];
    let (project, server) = (Project::new(), Server::script(script));
    let mut child = project.command(&server).arg("go").spawn().unwrap();
    server.wait_for_requests(2);
    let running = spans(&project);
    assert_eq!(
        outline(&running),
        ["prompt unfinished", " request ok", " tool ok", " request unfinished"]
    );
    assert_eq!(running[0]["usage"]["output"], 20);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_has(trace(&project, &[]).exits(0).stdout, "unfinished: model test");

    let torn = [fs::read(file(&project)).unwrap(), b"{\"version\":1,\"id\":\"to".into()].concat();
    fs::write(file(&project), torn).unwrap();
    let mut child = project.command(&server).arg("-c").spawn().unwrap();
    server.wait_for_requests(3);
    crate::support::signal(child.id(), "INT");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    let output = trace(&project, &["--json"]).exits(0);
    assert_eq!(outline(&output.events())[4..], ["prompt interrupted", " request interrupted"]);
    assert_has(output.stderr, "1 damaged line");
}

#[test]
fn the_trace_comes_and_goes_with_its_session_and_never_stops_a_run() {
    let (project, server) = (Project::new(), Server::new(|_| Reply::text("ok")));
    project.run(&server, &["--no-session", "go"]).exits(0);
    project.run(&server, &["/help"]).exits(0);
    assert!(!project.beside("state/sessions").exists());
    assert_has(trace(&project, &[]).exits(2).stderr, "no sessions in this folder");
    assert_has(trace(&project, &["ffff"]).exits(2).stderr, "no session `ffff`");
    assert_has(trace(&project, &["gone.jsonl"]).exits(2).stderr, "not a file");
    assert_has(trace(&project, &["note.txt"]).exits(2).stderr, "nothing to trace");

    project.run(&server, &["first"]).exits(0);
    let (original, traced) = (file(&project), spans(&project));
    let id = original.file_stem().unwrap().to_str().unwrap();
    assert_eq!(trace(&project, &[&id[..6], "--json"]).exits(0).events(), traced);
    project.run(&server, &["-c", "/fork"]).exits(0);
    Output::of(project.bare().args(["sessions", "delete", id])).exits(0);
    assert!(!original.exists());
    assert_eq!(spans(&project), traced);

    fs::remove_file(file(&project)).and_then(|()| fs::create_dir(file(&project))).unwrap();
    assert_eq!(project.run(&server, &["-c", "again"]).exits(0).stdout, "ok\n");
}

#[test]
fn a_log_with_no_trace_gives_what_its_times_allow_and_a_newer_trace_is_refused() {
    let project = Project::new();
    let output = trace(&project, &[UNTRACED]).exits(0);
    assert_has(output.stderr, "estimated");
    for part in ["read note.txt", "✗ write first.txt", "unfinished: write later.txt", "2 prompts"]
    {
        assert_has(&output.stdout, part);
    }
    project.write("later.trace", "{\"version\":2}\n");
    assert_has(trace(&project, &["later.trace"]).exits(2).stderr, "newer agent");
}

#[test]
fn format_1_is_drawn_to_fit_any_width() {
    let project = Project::new();
    let drawn = |columns: usize| {
        let mut command = project.bare();
        command.env("COLUMNS", columns.to_string()).env("TZ", "UTC0").args(["trace", STORED]);
        Output::of(&mut command).exits(0).stdout
    };
    for columns in [1, 5, 12, 19, 20, 21, 40, 59, 60, 80, 99, 100, 300] {
        let drawn = drawn(columns);
        assert!(drawn.lines().all(|line| line.width() <= columns.max(8)), "{columns}:\n{drawn}");
    }
    insta::assert_snapshot!(drawn(100) + "\n" + &drawn(40));
}

#[test]
fn colour_is_for_a_terminal_that_wants_it_and_a_closed_pipe_is_quiet() {
    let project = Project::new();
    for (variables, coloured) in [(&[][..], true), (&[("NO_COLOR", "1")], false)] {
        let mut terminal = Terminal::start(&project, (40, 60), &["trace", STORED], variables);
        let printed = terminal.wait_for("unknown cost").raw_output();
        assert_eq!(printed.contains('\u{1b}'), coloured);
        assert!(coloured || printed.lines().all(|line| line.width() <= 40), "{printed}");
    }
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        Output::of(project.bare().args(["trace", STORED]).stdout(writer)).exits(0).stderr,
        ""
    );
}

#[test]
fn the_interactive_mode_is_traced_with_a_block_for_each_prompt() {
    let (project, server) = (Project::new(), one_by_one(&[("ls", json!({}))]));
    let mut terminal = Terminal::open(&project, &server, 80, &["--log-file", "log", "list"]);
    terminal.wait_for("done").wait_for_rest().press("!echo $((6 * 7))00\r").wait_for("4200");
    terminal.wait_for_rest().press("\u{4}").exits(0);
    let names: Vec<_> = spans(&project).iter().map(|span| span["name"].clone()).collect();
    let model = "openai-compatible/test";
    assert_eq!(names, ["prompt", model, "ls", model, "!", "bash"]);
    assert_eq!(project.read("log").matches("prompt_end").count(), 2);
}

#[test]
fn json_keeps_its_meaning_and_has_nothing_that_a_terminal_acts_on() {
    let text = "\u{9b}31m\u{202e}";
    let (project, server) = (Project::new(), Server::script([Reply::text(text)]));
    let mut terminal = Terminal::open(&project, &server, 200, &["-p", "--json", text]);
    let printed = terminal.wait_for("agent_end").raw_output();
    assert_eq!(terminal.status(), 0);
    assert_has(&printed, r"\u009b31m\u202e");
    assert!(!printed.contains(['\u{9b}', '\u{202e}']));
    assert_has(trace(&project, &["--json"]).stdout, r"\u009b31m\u202e");
}
