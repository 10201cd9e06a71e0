//! What format 1 keeps in the agent's home besides sessions, which every later version must read.

use std::fs;

use serde_json::json;

use crate::support::{Output, Project, Reply, Server, Terminal, assert_has};

const HOME: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/home-1");
/// The digest in `trust.toml` is of this text.
const TRUSTED: &str = "model = \"openai-compatible/trusted\"\n";

fn project_with(files: &[&str]) -> Project {
    let project = Project::new();
    let root = project.beside("project");
    for file in files {
        let text = fs::read_to_string(format!("{HOME}/{file}")).unwrap();
        project.write(&format!("../state/{file}"), text.replace("PROJECT", root.to_str().unwrap()));
    }
    project
}

#[test]
fn keys_trust_and_notes_are_used() {
    let project = project_with(&["credentials.toml", "trust.toml", "memory/user.md"]);
    project.write(".agent/config.toml", TRUSTED);
    let server = Server::script([Reply::text("ok")]);
    Output::of(project.bare().args(["-p", "--base-url", &server.url(), "go"])).exits(0);
    let request = server.request(0);
    assert_eq!(request.body["model"], "trusted");
    assert_eq!(request.headers["authorization"], "Bearer stored-key");
    assert_has(request.system(), "likes short answers");
}

#[test]
fn a_config_with_every_setting_is_understood_and_obeyed() {
    let read = Reply::call("read", json!({ "path": "private.txt" }));
    let server = Server::script([read, Reply::text("ok")]);
    let config = fs::read_to_string(format!("{HOME}/config.toml")).unwrap();
    let project = Project::new();
    project.config(config.replace("SERVER", &server.url())).write("private.txt", "door code");
    let output = Output::of(project.bare().env("PROJECT_TOKEN", "token").args(["-p", "go"]));
    let stderr = output.exits(0).stderr;
    assert!(!stderr.contains("unknown key"), "{stderr}");

    let request = server.request(0);
    assert_eq!(request.headers["authorization"], "Bearer commanded-key");
    assert_eq!(request.headers["x-team"], "platform");
    assert_eq!(request.headers["x-project-token"], "token");
    assert_eq!(request.body["model"], "coder");
    assert_eq!(request.body["max_completion_tokens"], 777);
    assert_eq!(request.body["reasoning"]["effort"], "high");
    assert_eq!(request.body["top_k"], 20);
    let tools = request.tool_names();
    assert!(tools.contains(&"read") && !tools.contains(&"ls"), "{tools:?}");
    assert_has(server.request(1).last(), "read(private.txt)");
}

#[test]
fn the_catalogue_and_the_input_history_are_read() {
    let project = project_with(&["cache/catalogue.tsv", "input-history.jsonl"]);
    let listed = Output::of(project.bare().args(["models", "mistral/stored"])).exits(0).stdout;
    let row: Vec<_> = listed.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(row, ["mistral/stored", "4321", "765", "1.5", "6", "images"]);

    let server = Server::script([Reply::text("the answer")]);
    let mut terminal = Terminal::open(&project, &server, 80, &[]);
    terminal.wait_for("openai-compatible/test").press("\x1b[A\r").wait_for("the answer");
    assert_eq!(server.request(0).last(), "an earlier input");
}

#[test]
fn a_newer_list_of_trusted_projects_is_refused_whatever_its_shape() {
    let (project, server) = (Project::new(), Server::script([Reply::text("ok")]));
    project.write(".agent/config.toml", TRUSTED);
    project.write("../state/trust.toml", "version = 2\nprojects = []\n");
    assert_has(project.run(&server, &["go"]).exits(2).stderr, "newer agent");
}
