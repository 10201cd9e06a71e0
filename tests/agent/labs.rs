//! Each lab, on the scripted server.

use std::sync::Arc;

use agent::model::{ModelInfo, Protocol, Provider, Remote};
use serde_json::json;

use crate::support::{Reply, Server, assert_has};

#[path = "../../labs/flows.rs"]
mod flows;
#[path = "../../labs/hooks.rs"]
mod hooks;
#[path = "../../labs/react.rs"]
mod react;
#[path = "../../labs/read_note.rs"]
mod read_note;

fn provider(server: &Server) -> Arc<dyn Provider> {
    Arc::new(Remote::new(Protocol::Chat, &server.url(), ModelInfo::new("scripted", "test")))
}

fn note_reader() -> Server {
    Server::new(|request| match request.roles()[..] {
        ["user"] => Reply::text("Let me look.").and("read", json!({ "path": "note.txt" })),
        _ => Reply::text(format!("It says: {}", request.last())),
    })
}

#[tokio::test]
async fn read_note() {
    let server = note_reader();
    read_note::run(provider(&server)).await.unwrap();
    assert_eq!((server.count(), server.request(1).tool_names()), (2, vec!["read"]));
}

#[tokio::test]
async fn react() {
    react::run(provider(&note_reader())).await.unwrap();
}

#[tokio::test]
async fn hooks() {
    let server = note_reader();
    hooks::rewrite_and_modify(provider(&server)).await.unwrap();
    assert_eq!(server.request(1).text.matches("Be brief.").count(), 1);
    hooks::return_directly(provider(&server)).await.unwrap();
    hooks::middleware(provider(&server)).await.unwrap();
    hooks::interrupt_and_resume(provider(&server)).await.unwrap();
    assert_eq!(server.count(), 8);
}

#[tokio::test]
async fn plan() {
    let write = json!({ "path": "hello.txt", "content": "hello" });
    let server = Server::script([
        Reply::call("write", write.clone()),
        Reply::call("submit_plan", json!({ "steps": ["Create it", "Read it"] })),
        Reply::call("write", write),
        Reply::text("Created."),
        Reply::text("It says hello."),
    ]);
    flows::plan(provider(&server)).await.unwrap();
}

#[tokio::test]
async fn team() {
    let server = Server::script([Reply::text("Bees dance."), Reply::text("A draft.")]);
    flows::team(provider(&server)).await.unwrap();
    assert_has(server.request(1).last(), "Bees dance.");
}
