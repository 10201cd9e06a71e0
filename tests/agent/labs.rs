//! Each lab, on the scripted server.

use agent::model::{ModelInfo, Protocol, Remote};
use serde_json::json;

use crate::support::{Reply, Server};

#[path = "../../labs/read_note.rs"]
mod read_note;

#[tokio::test]
async fn read_note() {
    let server = Server::new(|request| match request.index {
        0 => Reply::call("read", json!({ "path": "note.txt" })),
        _ => Reply::text(format!("It says: {}", request.last())),
    });
    let provider = Remote::new(Protocol::Chat, &server.url(), ModelInfo::new("scripted", "test"));
    read_note::run(std::sync::Arc::new(provider)).await.unwrap();
    assert_eq!(server.count(), 2);
    assert_eq!(server.request(1).tool_names(), ["read"]);
}
