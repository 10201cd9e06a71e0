//! The assistant tools, through the real executable. Every server is the test's own, on loopback.

mod computing;
mod documents;
mod fetching;
mod lab;
mod notifying;
mod searching;

use serde_json::{Value, json};

use crate::support::{Output, Project, Reply, Server, assert_has, bash, one_by_one};

/// Has the model make `calls`, a reply each, with the group on.
#[track_caller]
fn run(
    project: &Project,
    variables: &[(&str, &str)],
    flags: &[&str],
    calls: &[(&str, Value)],
) -> Output {
    let mut command = project.command(&one_by_one(calls));
    command.envs(variables.iter().copied()).args(["--tools", "+assistant"]).args(flags);
    Output::of(command.args(["--json", "go"])).exits(0)
}

/// One call's result has `part` and is an error or is not.
#[track_caller]
fn check((text, is_error): &(String, bool), fails: bool, part: &str) {
    assert_has(text, part);
    assert_eq!(*is_error, fails, "{text}");
}

#[track_caller]
fn assert_never_shown(project: &Project, output: &Output, secret: &str) {
    let logs: Vec<_> =
        project.logs().iter().map(|log| std::fs::read_to_string(log).unwrap()).collect();
    for text in logs.iter().chain([&output.stdout, &output.stderr]) {
        assert!(!text.contains(secret), "{text}");
    }
}

#[test]
fn the_group_and_its_rules_come_only_when_asked_for() {
    let offered = |flags: &[&str]| {
        let server = Server::script([Reply::text("hi")]);
        let output = Project::new().run(&server, &[flags, &["go"]].concat()).exits(0);
        let request = server.request(0);
        (
            request.tool_names().join(" "),
            request.system().contains("never repeat a query"),
            output.stderr,
        )
    };
    let (usual, has_rules, _) = offered(&[]);
    assert!(!usual.contains("calculate") && !has_rules);
    let (names, has_rules, stderr) = offered(&["--tools", "+assistant"]);
    for name in ["bash", "calculate get_date read_doc write_report web_fetch"] {
        assert_has(&names, name);
    }
    assert!(has_rules && !names.contains("send_notify") && !stderr.contains("TAVILY"));
    assert_eq!(
        offered(&["--tools", "Assistant,-web_fetch"]).0,
        "calculate get_date read_doc write_report"
    );
    assert!(offered(&["--tools", "get_date"]).1);
    let (names, has_rules, stderr) = offered(&["--tools", "read,web_search"]);
    assert!(names == "read" && !has_rules);
    assert_has(stderr, "set TAVILY_API_KEY");
}

#[test]
fn commands_get_no_search_key_and_no_webhook() {
    let project = Project::new();
    project.config(
        "[assistant.channels.team]\nkind = 'feishu'\nurl_env = 'HOOK'\nsecret_env = 'SIGN'",
    );
    let mut variables = ["TAVILY_API_KEY", "BRAVE_API_KEY", "SEARXNG_URL", "HOOK", "SIGN"]
        .map(|name| (name, "s3cret"))
        .to_vec();
    variables.push(("PLAIN", "visible"));
    let output = run(&project, &variables, &["--mode", "full-access"], &[bash("env")]);
    check(&output.results()[0], false, "PLAIN=visible");
    assert_never_shown(&project, &output, "s3cret");
}

#[test]
fn a_misplaced_webhook_is_not_quoted_and_a_misspelt_key_is_named() {
    let (project, server) = (Project::new(), Server::script([Reply::text("hi")]));
    let output = project
        .config("[assistant.channels]\nteam = 'http://hook.invalid/s3cret'")
        .run(&server, &["go"])
        .exits(2);
    assert_has(&output.stderr, "assistant.channels");
    assert_never_shown(&project, &output, "s3cret");
    let output =
        project.config("[assistant.channels.team]\nurl_evn = 'X'").run(&server, &["go"]).exits(0);
    assert_has(output.stderr, "Did you mean `url_env`");
}

#[test]
fn reports_never_overwrite_and_obey_the_mode_and_undo() {
    let project = Project::new();
    project.write("reports/成本-q3.md", "mine");
    let report = |content| ("write_report", json!({ "title": "../成本: Q3", "content": content }));
    check(
        &run(&project, &[], &["--mode", "read-only"], &[report("no")]).results()[0],
        true,
        "read-only",
    );
    let asked = run(&project, &[], &["--mode", "ask"], &[report("no")]);
    assert_has(asked.events_of("approval_request")[0].to_string(), "+++ reports/成本-q3-2.md");

    let results = project
        .call(&["--tools", "assistant"], &[report("one"), report("# Own\ntwo"), report(" ")]);
    check(&results[1], false, "reports/成本-q3-3.md");
    check(&results[2], true, "empty");
    assert_eq!(project.read("reports/成本-q3-2.md"), "# ../成本: Q3\n\none\n");
    assert_eq!(project.read("reports/成本-q3-3.md"), "# Own\ntwo\n");

    project.run(&Server::script([Reply::text("unused")]), &["-c", "/undo"]).exits(0);
    assert_eq!(project.path("reports").read_dir().unwrap().count(), 1);
    assert_eq!(project.read("reports/成本-q3.md"), "mine");
}
