//! The page in headless Chromium. This is the model's side; `tests/node/drive_page.js` is the user's.

use std::process::Command;

use serde_json::json;

use crate::serve::client::Serving;
use crate::support::{Output, Project, Received, Reply, Response, Server};

const MARKUP: &str = "<img src=x onerror=\"document.title='run'\"><b>bold</b>";
const ANSWER: &str = "## Findings\n\nThe code is **4271**, from `note.txt`. See [the guide](https://example.com/guide).\n\n\
    - One file was read\n  - and one was *missing*\n- [unsafe](javascript:alert(1))\n\n\
    | File | Lines |\n|---|---|\n| note.txt | 1 |\n\n```rust\nlet code = 4271;\n```\n\n";

fn respond(request: &Received) -> Response {
    let messages = request.messages();
    let asked = messages.iter().rposition(|message| message["role"] == "user").unwrap();
    let results = messages[asked..].iter().filter(|message| message["role"] == "tool").count();
    let delta = |text| json!({ "choices": [{ "delta": { "content": text } }] });
    let reply = match (messages[asked]["content"].as_str().unwrap(), results) {
        _ if request.index == 0 => return Response::events([delta("Withdrawn words")]),
        ("Find the code", 0) => Reply::text("I will read the note first.")
            .and("read", json!({ "path": "note.txt" }))
            .and("read", json!({ "path": "absent.txt" })),
        ("Find the code", _) => Reply::text(format!("{ANSWER}{MARKUP}")),
        ("Save it", 0) => Reply::text("Saving now.")
            .and("write", json!({ "path": "yes.txt", "content": "4271\n" })),
        ("Save it", 1) => Reply::call("write", json!({ "path": "no.txt", "content": "4271\n" })),
        ("Save it", _) => Reply::text(format!("Saved. {}", request.last())),
        ("Wait", _) => Reply::call("bash", json!({ "command": "echo begun; sleep 600" })),
        ("Talk", _) => return Response::events([delta("Half a **thought**")]).held(),
        (_, 0) if request.tool_names().contains(&"submit_plan") => Reply::call(
            "ask_user",
            json!({ "question": "Which file?", "options": ["note.txt", "all"] }),
        ),
        _ if request.tool_names().contains(&"submit_plan") => {
            Reply::call("submit_plan", json!({ "steps": ["Read the note", "Report the code"] }))
        }
        _ => Reply::text("That part is done."),
    };
    reply.sent()
}

#[test]
#[ignore = "needs Chromium, and `npm ci` in tests/node; .ci/run runs it"]
fn a_person_runs_approves_and_stops_tasks() {
    let (project, model) = (Project::new(), Server::new(respond));
    project.write("note.txt", format!("the code is 4271\n{MARKUP}\n"));
    let serving = Serving::start(&project, &model, &["--ask", "write"]);
    let mut node = Command::new("node");
    node.env_clear().env("HOME", project.beside("home"));
    node.envs(
        ["PATH", "CHROMIUM"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node/drive_page.js"));
    Output::of(node.args([&serving.link, concat!(env!("CARGO_TARGET_TMPDIR"), "/page")])).exits(0);
    assert!(project.path("yes.txt").exists() && !project.path("no.txt").exists());
    let follow_up = model.request(3);
    assert!(follow_up.last() == "Save it" && follow_up.text.contains("Find the code"));
}
